import { sql, type TablesRelationalConfig } from 'drizzle-orm'
import { is } from 'drizzle-orm/entity'
import { type PgQueryResultHKT, PgTransaction } from 'drizzle-orm/pg-core'
import { isLockTimeout, NotMigratedError, StaleFenceError, serverError } from './errors.ts'

// A key must fit into an index entry, which holds at most 2 704 bytes.
const maxKeyBytes = 2_048

interface Grant {
  readonly keys: readonly string[]
  readonly fence: number
  yieldTo(fence: number): Promise<void>
}

/** What `fenced` needs of an exclusive lease from `inturn/locks`. */
export interface Fenceable extends Grant {
  readonly signal: AbortSignal
  /**
   * The lease's grants, oldest first. It is set if the keys were not all granted with one fence.
   */
  readonly grants?: readonly Grant[]
}

/**
 * Guards a transaction in the way that a worker's is guarded. Call it first in the transaction, and
 * commit before you release the lease.
 *
 * It throws if the lease is lost, or if a later lease on one of its keys has reached Postgres. Once
 * it has returned, a later holder cannot write at the same time as you, because it ends your
 * transaction first.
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
  lease.keys.forEach(checkKey)
  lease.signal.throwIfAborted()
  for (const grant of lease.grants ?? [lease]) {
    const keys = sql`array(select json_array_elements_text(${JSON.stringify(grant.keys)}::text::json))`
    const [claim] = await tx
      .select({ fence: sql`fence`.mapWith(Number) })
      .from(sql`inturn.claim(${keys}, ${grant.fence}::bigint) as fence`)
      .catch(explain)
    if (claim && claim.fence !== grant.fence) {
      await grant.yieldTo(claim.fence)
      throw new StaleFenceError(grant.fence, claim.fence)
    }
  }
  lease.signal.throwIfAborted()
}

function checkKey(key: string): void {
  const cannotFence = () => `Cannot fence the key that starts ${JSON.stringify(key.slice(0, 40))}`
  if (key.includes('\0') || !key.isWellFormed()) {
    throw new TypeError(`${cannotFence()}: Postgres stores no NUL and no half of a surrogate pair.`)
  }
  const bytes = Buffer.byteLength(key)
  if (bytes > maxKeyBytes) {
    throw new RangeError(
      `${cannotFence()}: it has ${bytes} bytes, and the limit is ${maxKeyBytes}.`,
    )
  }
}

function explain(error: unknown): never {
  // drizzle's wrapper would say only that a query failed.
  if (isLockTimeout(error)) throw serverError(error)
  if (serverError(error)?.code !== '3F000') throw error
  throw new NotMigratedError('The database has no inturn tables. Run `inturn migrate`.')
}
