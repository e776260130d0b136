import { and, eq, sql } from 'drizzle-orm'
import { effect, mutation, reject } from 'inturn'
import { z } from 'zod'
import { accountId, cents, hasRoomFor, readAccount, updateAccount } from './account.ts'
import { chargeCard } from './payments/client.ts'
import { accounts, topUps } from './tables.ts'

// A card cannot be charged inside a transaction, so a top-up is three jobs. Each submits the next,
// which exists only if it commits: topUp, chargeTopUp, settleTopUp.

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
  // giving up is safe. The job waits until an operator resumes its key, and then asks again.
  onFailure: 'pause',
  async run({ topUpId, accountId, card, cents }, { signal, submit }) {
    // This may run many times. The idempotency key is what makes them one charge.
    const chargeId = await chargeCard({ card, cents }, { idempotencyKey: topUpId, signal })
    submit(settleTopUp, { topUpId, accountId, chargeId })
  },
})

export const settleTopUp = mutation({
  input: z.object({ topUpId: z.uuid(), accountId, chargeId: z.string().nullable() }),
  key: ({ accountId }) => `account:${accountId}`,
  internal: true,
  events: { deposited: z.object({ cents }), declined: z.object({ cents }) },
  // The card may have been charged, so this job must not be dropped.
  onFailure: 'pause',
  async run({ topUpId, accountId, chargeId }, { tx, emit }) {
    const isCharged = chargeId !== null
    const [reserved] = await tx
      .update(topUps)
      .set({ status: isCharged ? 'credited' : 'declined', chargeId })
      .where(and(eq(topUps.id, topUpId), eq(topUps.status, 'reserved')))
      .returning()
    if (!reserved) return reject('not_reserved')
    const { cents } = reserved
    await updateAccount(tx, accountId, {
      cents: sql`${accounts.cents} + ${isCharged ? cents : 0}`,
      reservedCents: sql`${accounts.reservedCents} - ${cents}`,
    })
    emit(isCharged ? 'deposited' : 'declined', { cents })
  },
})
