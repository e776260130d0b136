import { Redis } from 'ioredis'
import { applyJob } from '../work/apply-job.ts'
import type { Job } from '../work/job.ts'
import { openPreparedDb } from '../work/prepared-db.ts'
import { AwaitedJobs } from './awaited-jobs.ts'

// GroupMQ, pg-boss and DBOS tell another process of an outcome only when it polls, which would
// measure the poll. So their handlers publish it, even before the queue has recorded the job as done.
const channel = 'outcomes'

/** The queue keeps a key's jobs apart, so the handler needs no transaction. */
export function openHandler(database: string, redis: string, connections: number) {
  const pool = openPreparedDb(database, connections)
  const publisher = new Redis(redis)
  return {
    async handle(id: string, job: Job): Promise<void> {
      const outcome = await applyJob(pool.db, job)
      void publisher.publish(channel, JSON.stringify({ id, outcome }))
    },
    async close(): Promise<void> {
      await Promise.all([pool.close(), publisher.quit()])
    },
  }
}

export async function hearOutcomes(redis: string) {
  const jobs = new AwaitedJobs()
  const subscriber = new Redis(redis)
  subscriber.on('message', (_channel, message) => {
    const { id, outcome } = JSON.parse(message)
    jobs.settle(id, outcome)
  })
  await subscriber.subscribe(channel)
  return { jobs, close: () => subscriber.quit() }
}
