import { sql } from 'drizzle-orm'
import { StaleVersionError, type Strategy } from './strategy.ts'

/** Postgres frees it at the commit. Each waiter holds a connection. */
export const advisoryLock: Strategy = ({ transaction }) => ({
  run: ({ key, apply }) =>
    transaction(async (tx) => {
      await tx.execute(sql`select pg_advisory_xact_lock(hashtextextended(${key}, 0))`)
      return apply(tx)
    }),
})

/** `SELECT … FOR UPDATE`. The same, with the row as its own lock. */
export const rowLock: Strategy = ({ transaction }) => ({
  run: ({ apply }) => transaction((tx) => apply(tx, 'row lock')),
})

/** Of all who read a version, one writes. The others start again. */
export const versionColumn: Strategy = ({ transaction }) => ({
  async run({ apply }) {
    for (;;) {
      try {
        return await transaction((tx) => apply(tx, 'version'))
      } catch (error) {
        if (!(error instanceof StaleVersionError)) throw error
      }
    }
  },
})
