import postgres from 'postgres'
import { type Contender, connectionBudget } from './contender.ts'
import { connectionsOnOneRow } from './in-postgres.ts'

/** The limit of one commit per job: no check, no ORM, prepared and pipelined. */
export const contender: Contender = {
  async connect({ database, isContended }) {
    const sql = postgres(database, { max: isContended ? connectionsOnOneRow : connectionBudget })
    return {
      submit: async ({ account, amount }) => ({
        outcome: () =>
          sql<[{ balance: number }]>`
          update accounts set balance = balance - ${amount} where id = ${account} returning balance
        `.then(([{ balance }]) => ({ status: 'committed', balance })),
      }),
      close: () => sql.end(),
    }
  },
}
