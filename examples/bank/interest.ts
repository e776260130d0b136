import { mutation, reject } from 'inturn'
import { z } from 'zod'
import { accountId, cents, hasRoomFor, readAccount, updateAccount } from './account.ts'

const input = z.object({ accountId })
const key = ({ accountId }: z.infer<typeof input>): string => `account:${accountId}`

/** Each day pays one cent for every ten dollars. */
const centsPerCentOfInterest = 1_000

/** Gives the account a schedule of its own. Calling this twice leaves one schedule. */
export const startInterest = mutation({
  input,
  key,
  async run({ accountId }, { tx, schedule }) {
    if (!(await readAccount(tx, accountId))) return reject('unknown_account')
    schedule(`interest:${accountId}`, payInterest, { accountId }, { cron: '0 0 * * *' })
    return null
  },
})

export const stopInterest = mutation({
  input,
  key,
  run: ({ accountId }, { unschedule }) => unschedule(`interest:${accountId}`),
})

/** Runs once for each midnight, UTC. After an outage, the missed days are paid in order. */
export const payInterest = mutation({
  input,
  key,
  internal: true,
  events: { interestPaid: z.object({ cents, day: z.iso.date() }) },
  async run({ accountId }, { tx, job, emit, unschedule }) {
    const account = await readAccount(tx, accountId)
    if (!account) {
      // A refusal would undo this, like everything else that the job did.
      unschedule(`interest:${accountId}`)
      return { cents: 0 }
    }
    const cents = Math.floor(account.cents / centsPerCentOfInterest)
    if (cents === 0 || !hasRoomFor(account, cents)) return { cents: 0 }
    await updateAccount(tx, accountId, { cents: account.cents + cents })
    emit('interestPaid', { cents, day: job.dueAt.toISOString().slice(0, 10) })
    return { cents }
  },
})
