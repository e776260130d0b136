import { Queue, Worker } from 'groupmq'
import { Redis } from 'ioredis'
import { type Contender, connectionBudget } from '../contenders/contender.ts'
import { type Job, keyOf } from '../work/job.ts'
import { hearOutcomes, openHandler } from './outcome-channel.ts'

// The defaults are its fastest: no ordering delay, and no finished jobs kept.
const namespace = 'jobs'

export const contender: Contender = {
  async serve({ database, redis, isContended }) {
    const handler = openHandler(database, redis, connectionBudget)
    const queue = new Queue<Job>({ redis: new Redis(redis), namespace })
    const worker = new Worker<Job>({
      queue,
      // One group runs one job at a time, and spare capacity asks Redis for more after each.
      concurrency: isContended ? 1 : connectionBudget,
      handler: ({ id, data }) => handler.handle(id, data),
    })
    void worker.run()
    return {
      async close() {
        await worker.close()
        await Promise.all([queue.close(), handler.close()])
      },
    }
  },

  async connect({ redis, clients, isContended }) {
    const outcomes = await hearOutcomes(redis)
    // Advised for high volume. With few clients, or one job ending at a time, it only adds a wait.
    const autoBatch = clients > 100 && !isContended
    const queue = new Queue<Job>({ redis: new Redis(redis), namespace, autoBatch })
    return {
      submit: (data) =>
        outcomes.jobs.submit((jobId) => queue.add({ jobId, groupId: keyOf(data.account), data })),
      async close() {
        await Promise.all([queue.close(), outcomes.close()])
      },
    }
  },
}
