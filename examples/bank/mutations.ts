import { eq } from 'drizzle-orm'
import { mutation, reject, type Transaction } from 'inturn'
import { z } from 'zod'
import { accounts } from './tables.ts'

/** Past this, a JavaScript number no longer counts single cents. */
const maxBalanceCents = Number.MAX_SAFE_INTEGER

export const accountId = z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -')
const cents = z.int().positive()
const note = z.string().max(200).optional()

// These handlers read a balance and write it back with no row lock. That is safe because jobs that
// share a key run one at a time.

export const deposit = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  async run({ accountId, cents }, { tx }) {
    const balance = await readBalance(tx, accountId)
    if (balance === undefined) return reject('unknown_account')
    if (cents > maxBalanceCents - balance) return reject('balance_too_high')
    await writeBalance(tx, accountId, balance + cents)
    return { balance: balance + cents }
  },
})

export const withdraw = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  // A double click is one job. Two withdrawals that are both meant differ in their note.
  dedupeWindowMs: 1_000,
  async run({ accountId, cents }, { tx }) {
    const balance = await readBalance(tx, accountId)
    if (balance === undefined) return reject('unknown_account')
    if (balance < cents) return reject('insufficient_funds', { available: balance })
    await writeBalance(tx, accountId, balance - cents)
    return { balance: balance - cents }
  },
})

export const transfer = mutation({
  input: z
    .object({ from: accountId, to: accountId, cents, note })
    // With one account on both sides, the credit would overwrite the debit and mint money.
    .refine(({ from, to }) => from !== to, { path: ['to'], error: 'must differ from `from`' }),
  key: ({ from, to }) => [`account:${from}`, `account:${to}`],
  async run({ from, to, cents }, { tx }) {
    const payer = await readBalance(tx, from)
    const payee = await readBalance(tx, to)
    if (payer === undefined || payee === undefined) return reject('unknown_account')
    if (payer < cents) return reject('insufficient_funds', { available: payer })
    if (cents > maxBalanceCents - payee) return reject('balance_too_high')
    await writeBalance(tx, from, payer - cents)
    await writeBalance(tx, to, payee + cents)
    return { balance: payer - cents }
  },
})

async function readBalance(tx: Transaction, id: string): Promise<number | undefined> {
  const [account] = await tx.select().from(accounts).where(eq(accounts.id, id))
  return account?.cents
}

async function writeBalance(tx: Transaction, id: string, cents: number): Promise<void> {
  await tx.update(accounts).set({ cents }).where(eq(accounts.id, id))
}
