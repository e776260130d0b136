import { sql, type TablesRelationalConfig } from 'drizzle-orm'
import { is } from 'drizzle-orm/entity'
import { type PgQueryResultHKT, PgTransaction } from 'drizzle-orm/pg-core'
import { NotMigratedError, StaleFenceError, serverError } from './errors.ts'

/** What `fenced` needs of an exclusive lease from `inturn/locks`. */
export interface Fenceable {
  readonly keys: readonly string[]
  readonly fence: number
  readonly signal: AbortSignal
  yieldTo(fence: number): Promise<void>
}

/**
 * Guards a transaction as a worker's is guarded. Call it first, and commit before you release.
 *
 * It throws if the lease is lost, or if a later lease on one of its keys has reached Postgres. Once it
 * has returned, a later holder cannot get in beside you: it ends your transaction first.
 */
export async function fenced<
  Result extends PgQueryResultHKT,
  Schema extends Record<string, unknown>,
  Tables extends TablesRelationalConfig,
>(tx: PgTransaction<Result, Schema, Tables>, lease: Fenceable): Promise<void> {
  if (!is(tx as unknown, PgTransaction)) {
    throw new TypeError('fenced guards a transaction. Pass it the tx of db.transaction(), not db.')
  }
  if (typeof lease?.fence !== 'number') {
    throw new TypeError(
      "fenced needs an exclusive lease. One with mode: 'shared' or with permits has no fence.",
    )
  }
  lease.signal.throwIfAborted()
  const keys = sql`array(select json_array_elements_text(${JSON.stringify(lease.keys)}::text::json))`
  const [claim] = await tx
    .select({ fence: sql`fence`.mapWith(Number) })
    .from(sql`inturn.claim(${keys}, ${lease.fence}::bigint) as fence`)
    .catch(explainMissingSchema)
  if (claim && claim.fence !== lease.fence) {
    await lease.yieldTo(claim.fence)
    throw new StaleFenceError(lease.fence, claim.fence)
  }
  lease.signal.throwIfAborted()
}

function explainMissingSchema(error: unknown): never {
  if (serverError(error)?.code !== '3F000') throw error
  throw new NotMigratedError('The database has no inturn tables. Run `inturn migrate`.')
}
