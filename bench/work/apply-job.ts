import { setTimeout as sleep } from 'node:timers/promises'
import { eq } from 'drizzle-orm'
import type { PgDatabase, PgQueryResultHKT } from 'drizzle-orm/pg-core'
import { accounts } from './accounts.ts'
import { backlog, type Job, type Outcome } from './job.ts'

export type Queries = Pick<PgDatabase<PgQueryResultHKT>, 'select' | 'update'>

/** The read, check and write of every contender. It loses updates unless jobs on a key take turns. */
export async function applyJob(db: Queries, job: Job, lockRows = false): Promise<Outcome> {
  if (backlog.isDropped) return { status: 'dropped' }
  const balance = (await read(db, job.account, lockRows)) - job.amount
  if (balance < 0) return { status: 'refused' }
  if (job.sleepMs) await sleep(job.sleepMs)
  await write(db, job.account, balance)
  // The contended row comes last, so that a lock on it is held as briefly as can be.
  if (job.to !== undefined) await write(db, job.to, (await read(db, job.to, lockRows)) + job.amount)
  return { status: 'committed', balance }
}

async function read(db: Queries, id: number, lockRow: boolean): Promise<number> {
  const query = db.select().from(accounts).where(eq(accounts.id, id))
  const [row] = await (lockRow ? query.for('update') : query)
  if (!row) throw new Error(`There is no account ${id}.`)
  return row.balance
}

async function write(db: Queries, id: number, balance: number): Promise<void> {
  await db.update(accounts).set({ balance }).where(eq(accounts.id, id))
}
