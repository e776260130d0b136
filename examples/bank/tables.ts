import { bigint, index, pgTable, text, uuid } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', {
  id: text().primaryKey(),
  cents: bigint({ mode: 'number' }).notNull(),
  /** Room that is kept for top-ups under way. It cannot be spent. */
  reservedCents: bigint('reserved_cents', { mode: 'number' }).notNull().default(0),
})

export const topUps = pgTable('top_ups', {
  id: uuid().primaryKey(),
  accountId: text('account_id').notNull(),
  cents: bigint({ mode: 'number' }).notNull(),
  status: text({ enum: ['reserved', 'credited', 'declined', 'cancelled'] }).notNull(),
  chargeId: text('charge_id'),
})

/** Two lines for each transfer, which sum to nothing. */
export const ledger = pgTable(
  'ledger',
  {
    line: bigint({ mode: 'number' }).primaryKey().generatedAlwaysAsIdentity(),
    accountId: text('account_id').notNull(),
    cents: bigint({ mode: 'number' }).notNull(),
    jobId: uuid('job_id').notNull(),
    note: text(),
  },
  (table) => [index('ledger_by_account').on(table.accountId, table.line)],
)
