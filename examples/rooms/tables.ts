import { boolean, jsonb, pgTable, text } from 'drizzle-orm/pg-core'
import type { Item, Member } from './room.ts'

/** A room is small, and is always read whole, so it is one row. */
export const rooms = pgTable('rooms', {
  id: text().primaryKey(),
  title: text().notNull(),
  items: jsonb().$type<Item[]>().notNull(),
  members: jsonb().$type<Member[]>().notNull().default([]),
  settled: boolean().notNull().default(false),
})
