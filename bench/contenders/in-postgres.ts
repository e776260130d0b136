import type { Strategy } from '../strategies/strategy.ts'
import { applyJob } from '../work/apply-job.ts'
import { keyOf } from '../work/job.ts'
import { openPreparedDb } from '../work/prepared-db.ts'
import { type Contender, connectionBudget } from './contender.ts'

/** Enough that one always waits at the row. More only wake each other up for nothing. */
export const connectionsOnOneRow = 4

/** Clients that run their own transactions, and wait for each other in Postgres. */
export function inPostgres(strategy: Strategy): Contender {
  return {
    async connect({ database, redis, isContended }) {
      const connections = isContended ? connectionsOnOneRow : connectionBudget
      const { db, close } = openPreparedDb(database, connections)
      const { run } = strategy({ redis, transaction: (work) => db.transaction(work) })
      return {
        submit: async (job) => ({
          outcome: () =>
            run({
              key: keyOf(job.account),
              apply: (tx, guard) => applyJob(tx, job, guard === 'row lock'),
            }),
        }),
        close,
      }
    },
  }
}
