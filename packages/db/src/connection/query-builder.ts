// Ordinary queries are written with drizzle's query builder and the tables of schema.ts. drizzle is
// never given the pool, because it would replace the pool's type parsers and serializers. It only
// builds the statement and decodes the rows, and `runPinned` runs the statement like any other.

import { type SQL, type SQLWrapper, sql } from 'drizzle-orm'
import { PgDialect } from 'drizzle-orm/pg-core'
import { drizzle, type PgRemoteDatabase } from 'drizzle-orm/pg-proxy'
import { unwrapDrizzleError } from '../errors.ts'
import type { Pool } from './pool.ts'
import { runPinned, type Statement } from './statements.ts'

/** Runs the query that `build` returns, in a transaction of its own and with pinned plans. */
export async function runQuery<Result>(
  pool: Pool,
  build: (db: PgRemoteDatabase) => PromiseLike<Result>,
): Promise<Result> {
  const db = drizzle(async (text, parameters) => {
    // A pool with `prepare: false` overrules this option.
    const statement = pool.unsafe(text, parameters, { simple: false, prepare: true })
    return { rows: await runPinned(pool, statement.values() as unknown as Statement) }
  })
  try {
    return await build(db)
  } catch (error) {
    throw unwrapDrizzleError(error)
  }
}

/** Selects a JSON column as the text that was stored, without parsing it. */
export function jsonText<Text extends string | null = string>(
  column: SQLWrapper,
): SQL<NoInfer<Text>> {
  return sql<Text>`${column}::text`
}

/**
 * Turns the fields of a drizzle `select` into the select list of a raw statement. The fields may
 * hold no parameters, and drizzle does not decode their values.
 */
export function selectList(pool: Pool, fields: Record<string, SQLWrapper>): Statement {
  const named = Object.entries(fields).map(
    ([name, field]) => sql`${field} as ${sql.identifier(name)}`,
  )
  return pool.unsafe(new PgDialect().sqlToQuery(sql.join(named, sql`, `)).sql)
}
