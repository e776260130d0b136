import { bigserial, doublePrecision, integer, pgTable, text } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', {
  id: text().primaryKey(),
  cents: integer().notNull(),
  /** Counts the changes, so that an outcome can say which state it saw. */
  version: integer().notNull(),
})

/** A row for each change to an account. No constraint hides a job that lands twice. */
export const entries = pgTable('entries', {
  position: bigserial({ mode: 'number' }).primaryKey(),
  label: text().notNull(),
  account: text().notNull(),
  cents: integer().notNull(),
  version: integer().notNull(),
  ranAt: doublePrecision('ran_at').notNull(),
  release: integer().notNull(),
})

/** A row for each of the app's own transactions that committed. */
export const receipts = pgTable('receipts', { label: text().primaryKey() })

/** Jobs on any key increment these, and so does a writer that bypasses inturn. */
export const counters = pgTable('counters', { id: text().primaryKey(), count: integer().notNull() })

/** A row for each increment of a counter. The outside writer's rows have no label. */
export const increments = pgTable('increments', { counter: text().notNull(), label: text() })

/** A row for each tick of a schedule that committed. */
export const ticks = pgTable('ticks', {
  position: bigserial({ mode: 'number' }).primaryKey(),
  schedule: text().notNull(),
  dueAt: doublePrecision('due_at').notNull(),
})
