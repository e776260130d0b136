import { setTimeout as sleep } from 'node:timers/promises'
import { PgBoss } from 'pg-boss'
import { type Contender, connectionBudget } from '../contenders/contender.ts'
import { type Job, keyOf } from '../work/job.ts'
import { hearOutcomes, openHandler } from './outcome-channel.ts'

const queue = 'jobs'
const senderConnections = 8
const fetchers = 2
/** A fetch gives one job per key at most. A batch shares its fetch and its completion. */
const batchSize = 200

async function startBoss(connectionString: string, max: number): Promise<PgBoss> {
  // No cron or maintenance runs in the window. Its OpenTelemetry is a no-op without an SDK.
  const boss = new PgBoss({ connectionString, max, schedule: false, supervise: false })
  await boss.start()
  await boss.createQueue(queue, { policy: 'key_strict_fifo' })
  return boss
}

export const contender: Contender = {
  async serve({ database, redis, isContended }) {
    const boss = await startBoss(database, fetchers)
    const handler = openHandler(database, redis, connectionBudget - senderConnections - fetchers)
    let isOpen = true

    // `work` rests 500 ms or more after a short batch, which on one key is every batch, and waking
    // it by NOTIFY makes the senders commit one at a time. `fetch` has neither cost.
    async function fetchUntilClosed(): Promise<void> {
      while (isOpen) {
        const jobs = await boss.fetch<Job>(queue, { batchSize })
        if (jobs.length === 0) {
          await sleep(1)
          continue
        }
        await Promise.all(jobs.map(({ id, data }) => handler.handle(id, data)))
        const ids = jobs.map(({ id }) => id)
        await boss.complete(queue, ids)
      }
    }

    const loops = Array.from({ length: isContended ? 1 : fetchers }, fetchUntilClosed)
    return {
      async close() {
        isOpen = false
        await Promise.all(loops)
        await Promise.all([boss.stop({ graceful: false }), handler.close()])
      },
    }
  },

  async connect({ database, redis }) {
    const boss = await startBoss(database, senderConnections)
    const outcomes = await hearOutcomes(redis)
    return {
      submit: (job) =>
        outcomes.jobs.submit((id) =>
          boss.send(queue, job, { id, singletonKey: keyOf(job.account) }),
        ),
      async dropWaiting() {
        // To wait for a row would deadlock with a batch that is being completed.
        const { rows } = await boss.getDb().executeSql(`
          delete from pgboss.job where id in (
            select id from pgboss.job where state = 'created' for update skip locked
          ) returning id`)
        for (const { id } of rows) outcomes.jobs.settle(id, { status: 'dropped' })
      },
      async close() {
        await Promise.all([boss.stop({ graceful: false }), outcomes.close()])
      },
    }
  },
}
