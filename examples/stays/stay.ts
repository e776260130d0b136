import { and, eq, inArray } from 'drizzle-orm'
import type { Db, Transaction } from 'inturn'
import { z } from 'zod'
import { roomTypes, stock } from './tables.ts'

const dayMs = 24 * 60 * 60 * 1_000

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

export function nightsOf({ checkIn, nights }: Stay): string[] {
  return Array.from({ length: nights }, (_, index) => addDays(checkIn, index))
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
