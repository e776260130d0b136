import { eq } from 'drizzle-orm'
import { mutation, reject, type Transaction } from 'inturn'
import { z } from 'zod'
import { returnRooms, stay, stockKeys, takeRooms } from './stay.ts'
import { bookings } from './tables.ts'

const holdMs = 10 * 60_000

const request = stay.extend({ guest: z.string().min(1).max(200) })
// Postgres takes a UUID in either case, but two spellings would be two keys.
const bookingId = z.uuid().toLowerCase()

/** Books and pays at once. */
export const book = mutation({
  input: request,
  // Stays that share a night take turns. All others run side by side.
  key: stockKeys,
  async run(input, { tx, job }) {
    const refusal = await takeRooms(tx, input, job.acceptedAt)
    if (refusal) return refusal
    await tx.insert(bookings).values({ id: job.id, ...input, status: 'paid' })
    return { bookingId: job.id }
  },
})

/** Takes the room for ten minutes, in which `pay` makes it a booking for good. */
export const hold = mutation({
  input: request,
  key: stockKeys,
  dedupeWindowMs: 1_000,
  async run({ guest, ...stay }, { tx, job, submit }) {
    const refusal = await takeRooms(tx, stay, job.acceptedAt)
    if (refusal) return refusal
    await tx.insert(bookings).values({ id: job.id, guest, ...stay, status: 'held' })
    // It commits with the hold, so no hold can be left without its release.
    submit(release, { bookingId: job.id, ...stay }, { delayMs: holdMs })
    return { bookingId: job.id }
  },
})

// Paying and releasing share the booking's key, so whichever comes second sees what the first did.

export const pay = mutation({
  input: z.object({ bookingId }),
  key: ({ bookingId }) => `booking:${bookingId}`,
  async run({ bookingId }, { tx }) {
    const status = await readStatus(tx, bookingId)
    if (!status) return reject('unknown_booking')
    if (status === 'released') return reject('hold_released')
    if (status === 'paid') return reject('already_paid')
    await tx.update(bookings).set({ status: 'paid' }).where(eq(bookings.id, bookingId))
    return { bookingId }
  },
})

export const release = mutation({
  input: stay.extend({ bookingId }),
  key: (input) => [`booking:${input.bookingId}`, ...stockKeys(input)],
  internal: true,
  async run({ bookingId, ...stay }, { tx }) {
    if ((await readStatus(tx, bookingId)) !== 'held') return { released: false }
    await tx.update(bookings).set({ status: 'released' }).where(eq(bookings.id, bookingId))
    await returnRooms(tx, stay)
    return { released: true }
  },
})

async function readStatus(tx: Transaction, id: string) {
  const [booking] = await tx.select().from(bookings).where(eq(bookings.id, id))
  return booking?.status
}
