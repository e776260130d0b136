import { relations } from 'drizzle-orm'
import { bigint, boolean, integer, pgTable, serial, text } from 'drizzle-orm/pg-core'

export const users = pgTable('users', {
  id: serial().primaryKey(),
  isFrozen: boolean().notNull().default(false),
})

export const sessions = pgTable('sessions', {
  token: text().primaryKey(),
  userId: integer().notNull(),
})

export const accounts = pgTable('accounts', {
  id: serial().primaryKey(),
  ownerId: integer().notNull(),
  balanceMinor: bigint({ mode: 'bigint' }).notNull(),
})

export const accountsRelations = relations(accounts, ({ one }) => ({
  owner: one(users, { fields: [accounts.ownerId], references: [users.id] }),
}))
