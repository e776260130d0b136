import { QueueEvents, Worker } from 'bullmq'
import { Redis } from 'ioredis'
import { Mutex } from 'redis-semaphore'
import { type Contender, connectionBudget } from '../contenders/contender.ts'
import { applyJob } from '../work/apply-job.ts'
import { backlog, type Job, keyOf, type Outcome } from '../work/job.ts'
import { openPreparedDb } from '../work/prepared-db.ts'
import { AwaitedJobs } from './awaited-jobs.ts'
import { openQueue, queueName } from './bullmq-queue.ts'
import { patient } from './redis-semaphore.ts'

export const contender: Contender = {
  async serve({ database, redis, isContended }) {
    const pool = openPreparedDb(database, connectionBudget)
    // Pipelining pays when many jobs run at once. On one key it only delays the hand-over.
    const connection = new Redis(redis, {
      maxRetriesPerRequest: null,
      enableAutoPipelining: !isContended,
    })

    async function underMutex(job: Job): Promise<Outcome> {
      if (backlog.isDropped) return { status: 'dropped' }
      const mutex = new Mutex(connection, keyOf(job.account), patient)
      await mutex.acquire()
      try {
        // The mutex keeps a key's jobs apart, so they need no transaction.
        return await applyJob(pool.db, job)
      } finally {
        await mutex.release()
      }
    }

    // BullMQ advises 100 or more for jobs that wait on I/O. On one key, all but one only poll.
    const concurrency = isContended ? 4 : 100
    const worker = new Worker(queueName, ({ data }) => underMutex(data), {
      connection,
      concurrency,
    })
    await worker.waitUntilReady()
    return {
      async close() {
        await worker.close()
        await Promise.all([pool.close(), connection.quit()])
      },
    }
  },

  async connect({ redis }) {
    const producer = openQueue(redis)
    const jobs = new AwaitedJobs()
    const connection = new Redis(redis, { maxRetriesPerRequest: null })
    // One listener: `waitUntilFinished` would cost each job another round trip.
    const events = new QueueEvents(queueName, { connection, lastEventId: '0' })
    events.on('completed', ({ jobId, returnvalue }) =>
      jobs.settle(jobId, returnvalue as unknown as Outcome),
    )
    await events.waitUntilReady()
    return {
      submit: (job) => jobs.submit((jobId) => producer.queue.add('withdraw', job, { jobId })),
      async close() {
        await Promise.all([events.close(), producer.close()])
        connection.disconnect()
      },
    }
  },
}
