import { relations } from 'drizzle-orm'
import { bigint, boolean, integer, pgTable, text, uuid } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', { id: text().primaryKey(), cents: integer().notNull() })
export const ledger = pgTable('ledger', { accountId: text(), cents: integer(), jobId: uuid() })
export const holds = pgTable('holds', { id: uuid().primaryKey(), roomId: text().notNull() })
export const orders = pgTable('orders', { id: text().primaryKey(), cents: integer().notNull() })

export const users = pgTable('users', {
  id: text().primaryKey(),
  role: text({ enum: ['clerk', 'guest'] }).notNull(),
  isFrozen: boolean().notNull(),
})
export const sessions = pgTable('sessions', {
  token: text().primaryKey(),
  userId: text().notNull(),
})
export const wallets = pgTable('wallets', {
  id: text().primaryKey(),
  ownerId: text().notNull(),
  balance: bigint({ mode: 'bigint' }).notNull(),
})
export const sessionsRelations = relations(sessions, ({ one }) => ({
  user: one(users, { fields: [sessions.userId], references: [users.id] }),
}))
export const walletsRelations = relations(wallets, ({ one }) => ({
  owner: one(users, { fields: [wallets.ownerId], references: [users.id] }),
}))
