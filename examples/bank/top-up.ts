import { and, eq, sql } from 'drizzle-orm'
import { effect, mutation, reject, type Transaction } from 'inturn'
import { z } from 'zod'
import { accountId, cents, hasRoomFor, readAccount, updateAccount } from './account.ts'
import { chargeCard } from './payments/client.ts'
import { accounts, topUps } from './tables.ts'

// A card cannot be charged inside a transaction, so a top-up is three jobs. Each submits the next,
// which exists only if it commits: topUp, chargeTopUp, settleTopUp. If the charge ends in any other
// way, its onEnd submits releaseTopUp.

/** A token that stands for a card, as a provider's form gives one. Inputs are stored. */
const card = z.string().regex(/^[\w-]{1,64}$/, 'expected a card token, such as "visa"')

/** Makes every refusal that there may be now, while no money has moved. */
export const topUp = mutation({
  input: z.object({ accountId, card, cents }),
  key: ({ accountId }) => `account:${accountId}`,
  dedupeWindowMs: 1_000,
  async run({ accountId, card, cents }, { tx, job, submit }) {
    if (!process.env.PAYMENTS_URL) return reject('no_payment_server')
    const account = await readAccount(tx, accountId)
    if (!account) return reject('unknown_account')
    if (!hasRoomFor(account, cents)) return reject('balance_too_high')
    await updateAccount(tx, accountId, { reservedCents: account.reservedCents + cents })
    await tx.insert(topUps).values({ id: job.id, accountId, cents, status: 'reserved' })
    submit(chargeTopUp, { topUpId: job.id, accountId, card, cents })
    return { topUpId: job.id }
  },
})

export const chargeTopUp = effect({
  input: z.object({ topUpId: z.uuid(), accountId, card, cents }),
  // Not the account's key: a slow provider then holds up nothing but this top-up.
  key: ({ topUpId }) => `top-up:${topUpId}`,
  internal: true,
  timeoutMs: 3_000,
  // When the attempts run out, nobody knows whether the card was charged, so neither crediting nor
  // giving up is safe. The job waits until an operator resumes its key, or cancels it.
  onFailure: 'pause',
  async run({ topUpId, accountId, card, cents }, { signal, submit }) {
    // This may run many times. The idempotency key is what makes them one charge.
    const chargeId = await chargeCard({ card, cents }, { idempotencyKey: topUpId, signal })
    if (chargeId === null) return reject('declined')
    submit(settleTopUp, { topUpId, accountId, chargeId })
  },
  // This also runs if an operator cancels the charge, when no handler does.
  onEnd(job, { input: { topUpId, accountId }, submit }) {
    if (job.status === 'committed') return
    const status = job.status === 'rejected' ? 'declined' : 'cancelled'
    submit(releaseTopUp, { topUpId, accountId, status })
  },
})

export const settleTopUp = mutation({
  input: z.object({ topUpId: z.uuid(), accountId, chargeId: z.string() }),
  key: ({ accountId }) => `account:${accountId}`,
  internal: true,
  events: { deposited: z.object({ cents }) },
  // The card has been charged, so this job must not be dropped.
  onFailure: 'pause',
  async run({ topUpId, accountId, chargeId }, { tx, emit }) {
    const cents = await endReservation(tx, topUpId, { status: 'credited', chargeId })
    await updateAccount(tx, accountId, { cents: sql`${accounts.cents} + ${cents}` })
    emit('deposited', { cents })
  },
})

export const releaseTopUp = mutation({
  input: z.object({ topUpId: z.uuid(), accountId, status: z.enum(['declined', 'cancelled']) }),
  key: ({ accountId }) => `account:${accountId}`,
  internal: true,
  events: { declined: z.object({ cents }), cancelled: z.object({ cents }) },
  onFailure: 'pause',
  async run({ topUpId, status }, { tx, emit }) {
    emit(status, { cents: await endReservation(tx, topUpId, { status }) })
  },
})

/** Returns the cents that were reserved. It rejects the job if the top-up has ended already. */
async function endReservation(
  tx: Transaction,
  topUpId: string,
  ending: Pick<typeof topUps.$inferInsert, 'status' | 'chargeId'>,
): Promise<number> {
  const [reserved] = await tx
    .update(topUps)
    .set(ending)
    .where(and(eq(topUps.id, topUpId), eq(topUps.status, 'reserved')))
    .returning()
  if (!reserved) throw reject('not_reserved')
  const { accountId, cents } = reserved
  await updateAccount(tx, accountId, { reservedCents: sql`${accounts.reservedCents} - ${cents}` })
  return cents
}
