import { mutation, reject, resource } from 'inturn'
import { z } from 'zod'
import { accountId, cents, hasRoomFor, readAccount, updateAccount } from './account.ts'
import { notifyPartner, partnerUrl } from './partner.ts'
import { accounts, ledger } from './tables.ts'

const note = z.string().max(200).optional()

const events = { deposited: z.object({ cents }), withdrawn: z.object({ cents }) }

export const deposit = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  events,
  async run({ accountId, cents }, { tx, emit }) {
    const account = await readAccount(tx, accountId)
    if (!account) return reject('unknown_account')
    if (!hasRoomFor(account, cents)) return reject('balance_too_high')
    await updateAccount(tx, accountId, { cents: account.cents + cents })
    emit('deposited', { cents })
    return { balance: account.cents + cents }
  },
})

export const withdraw = mutation({
  input: z.object({ accountId, cents, note }),
  key: ({ accountId }) => `account:${accountId}`,
  events,
  // A double click is one job. Two withdrawals that are both meant differ in their note.
  dedupeWindowMs: 1_000,
  async run({ accountId, cents }, { tx, emit }) {
    const account = await readAccount(tx, accountId)
    if (!account) return reject('unknown_account')
    if (account.cents < cents) return reject('insufficient_funds', { available: account.cents })
    await updateAccount(tx, accountId, { cents: account.cents - cents })
    emit('withdrawn', { cents })
    return { balance: account.cents - cents }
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
    if (!hasRoomFor(to, cents)) return reject('balance_too_high')
    from.cents -= cents
    to.cents += cents
    insert(ledger, { accountId: from.id, cents: -cents, jobId: job.id, note })
    insert(ledger, { accountId: to.id, cents, jobId: job.id, note })
    emit('withdrawn', { cents }, { key: `account:${from.id}` })
    emit('deposited', { cents }, { key: `account:${to.id}` })
    return { balance: from.cents }
  },
  onEnd({ id, status, finishedAt }, { input: { from, to, cents }, submit }) {
    if (!partnerUrl()) return
    const data = { id, from, to, cents }
    submit(notifyPartner, { type: `transfer.${status}`, timestamp: finishedAt, data })
  },
})
