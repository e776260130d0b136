import { applyJob } from '../work/apply-job.ts'
import { openPreparedDb } from '../work/prepared-db.ts'
import { type Contender, connectionBudget } from './contender.ts'

/** Enough that one always waits at the row. More only wake each other up for nothing. */
export const connectionsOnOneRow = 4

export const contender: Contender = {
  async connect({ database, isContended }) {
    const connections = isContended ? connectionsOnOneRow : connectionBudget
    const { db, close } = openPreparedDb(database, connections)
    return {
      submit: async (job) => ({ outcome: () => db.transaction((tx) => applyJob(tx, job, true)) }),
      close,
    }
  },
}
