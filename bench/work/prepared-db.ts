import { drizzle, type PostgresJsDatabase } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'

export interface PreparedDb {
  db: PostgresJsDatabase
  close(): Promise<void>
}

/** The peers' drizzle. Left to itself it prepares nothing, and pays two round trips a query. */
export function openPreparedDb(url: string, connections: number): PreparedDb {
  const pool = postgres(url, { max: connections })
  const client = {
    ...preparing(pool),
    options: pool.options,
    begin: (work: (tx: unknown) => Promise<unknown>) => pool.begin((tx) => work(preparing(tx))),
  }
  return { db: drizzle({ client: client as unknown as postgres.Sql }), close: () => pool.end() }
}

function preparing(sql: postgres.ISql) {
  return { unsafe: (text: string, values: never[]) => sql.unsafe(text, values, { prepare: true }) }
}
