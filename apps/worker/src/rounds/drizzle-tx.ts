import { createTableRelationsHelpers, extractTablesRelationalConfig } from 'drizzle-orm'
import { PgDialect } from 'drizzle-orm/pg-core'
import { drizzle, PostgresJsSession, PostgresJsTransaction } from 'drizzle-orm/postgres-js'
import type postgres from 'postgres'
import type { App, Transaction } from '#core'
import type { Pool } from '#db'
import type { Gate } from './gate.ts'

/** Makes each job's `tx`. What drizzle works out from the schema is worked out once. */
export function transactionMaker(app: App, pool: Pool): (gate: Gate) => Transaction {
  // For its effect: drizzle's columns expect the parsers that it installs on a pool.
  drizzle(pool)
  const dialect = new PgDialect({ casing: app.casing })
  const fullSchema = app.schema ?? {}
  const { tables, tableNamesMap } = extractTablesRelationalConfig(
    fullSchema,
    createTableRelationsHelpers,
  )
  const schema = { fullSchema, schema: tables, tableNamesMap }
  return (gate) => {
    const client = gate as unknown as postgres.TransactionSql
    const session = new PostgresJsSession(client as never, dialect, schema)
    return new PostgresJsTransaction(dialect, session, schema) as unknown as Transaction
  }
}
