import type { ExtractTablesWithRelations } from 'drizzle-orm'
import type { PostgresJsDatabase, PostgresJsTransaction } from 'drizzle-orm/postgres-js'

/**
 * Augment this to type `tx.query`, `db.query` and the caller:
 *
 *     declare module 'inturn' {
 *       interface Register { schema: typeof schema; caller: { id: string; role: Role } }
 *     }
 */
// biome-ignore lint/suspicious/noEmptyInterface: only an interface can be augmented
export interface Register {}

export type Schema = Register extends { schema: infer Tables extends Record<string, unknown> }
  ? Tables
  : Record<string, never>

/** The caller who submitted a job. It is stored with the job as JSON. */
export type Caller = Register extends { caller: infer Who extends { id: string | number } }
  ? Who
  : { id: string; [member: string]: unknown }

export type Db = PostgresJsDatabase<Schema>

export type Transaction = PostgresJsTransaction<Schema, ExtractTablesWithRelations<Schema>>
