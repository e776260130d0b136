import { bigint, pgTable, text } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', {
  id: text().primaryKey(),
  cents: bigint({ mode: 'number' }).notNull(),
})
