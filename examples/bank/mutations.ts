import { eq } from 'drizzle-orm'
import { mutation, reject, resource, type Transaction } from 'inturn'
import { z } from 'zod'
import { accounts, ledger } from './tables.ts'

/** Past this, a JavaScript number no longer counts single cents. */
const maxBalanceCents = Number.MAX_SAFE_INTEGER

export const accountId = z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -')
const cents = z.int().positive()
const note = z.string().max(200).optional()

const events = { deposited: z.object({ cents }), withdrawn: z.object({ cents }) }

// These handlers read a balance and write it back with no row lock. That is safe because jobs that
// share a key run one at a time.

export const deposit = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  events,
  async run({ accountId, cents }, { tx, emit }) {
    const balance = await readBalance(tx, accountId)
    if (balance === undefined) return reject('unknown_account')
    if (cents > maxBalanceCents - balance) return reject('balance_too_high')
    await writeBalance(tx, accountId, balance + cents)
    emit('deposited', { cents })
    return { balance: balance + cents }
  },
})

export const withdraw = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  events,
  // A double click is one job. Two withdrawals that are both meant differ in their note.
  dedupeWindowMs: 1_000,
  async run({ accountId, cents }, { tx, emit }) {
    const balance = await readBalance(tx, accountId)
    if (balance === undefined) return reject('unknown_account')
    if (balance < cents) return reject('insufficient_funds', { available: balance })
    await writeBalance(tx, accountId, balance - cents)
    emit('withdrawn', { cents })
    return { balance: balance - cents }
  },
})

// Its keys are `account:<id>` too, so transfers stand in the same lines as the jobs above.
const account = resource({ name: 'account', table: accounts })

/** Changes the rows in memory, so that a backlog of payments to one account shares a load and a save. */
export const transfer = account.mutation({
  input: z
    .object({ from: accountId, to: accountId, cents, note })
    .refine(({ from, to }) => from !== to, { path: ['to'], error: 'must differ from `from`' }),
  on: ({ from, to }) => [from, to],
  events,
  apply([from, to], { cents, note }, { job, insert, emit }) {
    if (from.cents < cents) return reject('insufficient_funds', { available: from.cents })
    if (cents > maxBalanceCents - to.cents) return reject('balance_too_high')
    from.cents -= cents
    to.cents += cents
    insert(ledger, { accountId: from.id, cents: -cents, jobId: job.id, note })
    insert(ledger, { accountId: to.id, cents, jobId: job.id, note })
    emit('withdrawn', { cents }, { key: `account:${from.id}` })
    emit('deposited', { cents }, { key: `account:${to.id}` })
    return { balance: from.cents }
  },
})

async function readBalance(tx: Transaction, id: string): Promise<number | undefined> {
  const [account] = await tx.select().from(accounts).where(eq(accounts.id, id))
  return account?.cents
}

async function writeBalance(tx: Transaction, id: string, cents: number): Promise<void> {
  await tx.update(accounts).set({ cents }).where(eq(accounts.id, id))
}
