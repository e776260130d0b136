import { Queue } from 'bullmq'
import { Redis } from 'ioredis'

export const queueName = 'jobs'

export function openQueue(url: string): { queue: Queue; close(): Promise<void> } {
  // Adds that arrive together share a write to the socket.
  const connection = new Redis(url, { enableAutoPipelining: true })
  // Keeping no finished jobs is BullMQ's cheapest setting.
  const queue = new Queue(queueName, { connection, defaultJobOptions: { removeOnComplete: true } })
  return {
    queue,
    async close() {
      await queue.close()
      await connection.quit()
    },
  }
}
