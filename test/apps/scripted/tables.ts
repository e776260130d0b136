import { bigserial, pgTable, text, uuid } from 'drizzle-orm/pg-core'

/** A row per key for each `write` step that landed. No constraint hides a job that lands twice. */
export const writes = pgTable('writes', {
  position: bigserial({ mode: 'number' }).primaryKey(),
  key: text().notNull(),
  label: text().notNull(),
  jobId: uuid('job_id').notNull(),
  runId: uuid('run_id').notNull(),
})
