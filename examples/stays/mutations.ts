import { sql } from 'drizzle-orm'
import { mutation, reject } from 'inturn'
import { z } from 'zod'
import { addDays, nightsOf, readStock, stay } from './stay.ts'
import { bookings, stock } from './tables.ts'

const maxDaysAhead = 730

export const book = mutation({
  input: stay.extend({ guest: z.string().min(1).max(200) }),
  // Stays that share a night take turns. All others run side by side.
  key: (input) => nightsOf(input).map((night) => `stock:${input.roomType}:${night}`),
  async run(input, { tx, job }) {
    // Not in the schema: input is parsed again for a repeat and in the worker, perhaps a day later.
    const earliest = addDays(job.acceptedAt, 0)
    const latest = addDays(job.acceptedAt, maxDaysAhead)
    if (input.checkIn < earliest || input.checkIn > latest) {
      return reject('not_on_sale', { earliest, latest })
    }

    const nights = await readStock(tx, input)
    if (!nights) return reject('unknown_room_type')
    const full = nights.filter(({ roomsLeft }) => roomsLeft < 1)
    if (full.length > 0) return reject('sold_out', { nights: full.map(({ night }) => night) })

    await tx
      .insert(stock)
      .values(nights.map((night) => ({ ...night, roomsLeft: night.roomsLeft - 1 })))
      .onConflictDoUpdate({
        target: [stock.roomType, stock.night],
        set: { roomsLeft: sql`excluded.rooms_left` },
      })
    await tx.insert(bookings).values({ id: job.id, ...input })
    return { bookingId: job.id }
  },
})
