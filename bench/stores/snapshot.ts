import assert from 'node:assert'
import postgres from 'postgres'

export interface HeldSnapshot {
  /** Throws unless the session still sees the database as it was before any job. */
  audit(): Promise<void>
  release(): Promise<void>
}

/**
 * Holds a snapshot, as `pg_dump` does. The session writes nothing, so Postgres keeps dead rows in
 * this database alone, and the other rows of the benchmark are not slowed.
 */
export async function holdSnapshot(url: string): Promise<HeldSnapshot> {
  const connection = { application_name: 'referee' }
  const sql = postgres(url, { max: 1, max_lifetime: null, connection })
  async function audit(): Promise<void> {
    const seen = await sql`select 1 from inturn.jobs limit 1`
    assert(seen.length === 0, 'Audit: the snapshot was not held.')
  }
  await sql`begin isolation level repeatable read read only`
  // The first query takes the snapshot.
  await audit()
  return { audit, release: () => sql.end({ timeout: 1 }) }
}
