import { bigint, index, pgTable, text, uuid } from 'drizzle-orm/pg-core'

export const accounts = pgTable('accounts', {
  id: text().primaryKey(),
  cents: bigint({ mode: 'number' }).notNull(),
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
