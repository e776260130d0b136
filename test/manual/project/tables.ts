import { integer, pgTable, text, uuid } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', { id: text().primaryKey(), cents: integer().notNull() })
export const ledger = pgTable('ledger', { accountId: text(), cents: integer(), jobId: uuid() })
export const holds = pgTable('holds', { id: uuid().primaryKey(), roomId: text().notNull() })
export const orders = pgTable('orders', { id: text().primaryKey(), cents: integer().notNull() })
