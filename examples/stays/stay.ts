import { and, eq, inArray, sql } from 'drizzle-orm'
import { type Db, reject, type Transaction } from 'inturn'
import { z } from 'zod'
import { roomTypes, stock } from './tables.ts'

const dayMs = 24 * 60 * 60 * 1_000
const maxDaysAhead = 730

export const stay = z.object({
  roomType: z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -'),
  checkIn: z.iso.date().startsWith('2', 'expected a year from 2000 to 2999'),
  // Each night is a key, and a job may have 128.
  nights: z.int().min(1).max(30),
})

type Stay = z.infer<typeof stay>
type Stock = typeof stock.$inferSelect

/** Dates are UTC, and written YYYY-MM-DD so that they sort as text. */
export function addDays(date: string | Date, days: number): string {
  return new Date(new Date(date).getTime() + days * dayMs).toISOString().slice(0, 10)
}

function nightsOf({ checkIn, nights }: Stay): string[] {
  return Array.from({ length: nights }, (_, index) => addDays(checkIn, index))
}

export function stockKeys(stay: Stay): string[] {
  return nightsOf(stay).map((night) => `stock:${stay.roomType}:${night}`)
}

/** The stock of each night of a stay, or nothing if there is no such room type. */
export async function readStock(db: Db | Transaction, stay: Stay): Promise<Stock[] | undefined> {
  const [type] = await db.select().from(roomTypes).where(eq(roomTypes.id, stay.roomType))
  if (!type) return undefined
  const nights = nightsOf(stay)
  const rows = await db
    .select()
    .from(stock)
    .where(and(eq(stock.roomType, type.id), inArray(stock.night, nights)))
  const left = new Map(rows.map((row) => [row.night, row.roomsLeft]))
  return nights.map((night) => ({
    roomType: type.id,
    night,
    roomsLeft: left.get(night) ?? type.rooms,
  }))
}

/** Takes a room for every night, or gives a refusal. For a job that has the stay's `stockKeys`. */
export async function takeRooms(tx: Transaction, stay: Stay, askedAt: Date) {
  // Not in the schema: input is parsed again for a repeat and in the worker, perhaps a day later.
  const earliest = addDays(askedAt, 0)
  const latest = addDays(askedAt, maxDaysAhead)
  if (stay.checkIn < earliest || stay.checkIn > latest) {
    return reject('not_on_sale', { earliest, latest })
  }

  const nights = await readStock(tx, stay)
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
  return undefined
}

export async function returnRooms(tx: Transaction, stay: Stay): Promise<void> {
  await tx
    .update(stock)
    .set({ roomsLeft: sql`${stock.roomsLeft} + 1` })
    .where(and(eq(stock.roomType, stay.roomType), inArray(stock.night, nightsOf(stay))))
}
