// The migrator applies inturn's own migrations and then the app's, one step at a time and under an
// advisory lock. The steps come from own-steps.ts and app-migrations/.

import { type Folder, type MigrationSource, readFolders } from '../app-migrations/folders.ts'
import { findPending } from '../app-migrations/history.ts'
import { nextAppStep } from '../app-migrations/next-step.ts'
import {
  type Connection,
  closePool,
  type DatabaseSource,
  openAppPool,
  type Pool,
} from '../connection/pool.ts'
import { assertStoresAnyText } from '../connection/server.ts'
import { asText, type Statement } from '../connection/statements.ts'
import {
  DatabaseUnreachableError,
  describeError,
  isLockTimeout,
  isUnreachable,
  NotMigratedError,
  serverError,
} from '../errors.ts'
import { ownMigrations } from './index.ts'
import { missingOwnMigrations } from './own-steps.ts'
import type { MigrationStep } from './step.ts'

/**
 * How long one try for the migrators' lock lasts. A waiting migrator must end its transaction now
 * and then, because the holder's `create index concurrently` waits for every older snapshot.
 */
const lockTryMs = 1_000

/**
 * Migrators share the lock `migrate`. inturn's own indexes are built under `indexes` instead, because a
 * migrator of release 0.1.0 waits for `migrate` in one transaction, and would never let the build end.
 */
type LockName = 'migrate' | 'indexes'

/**
 * Applies inturn's migrations, then those in the drizzle-kit folders, and returns their names.
 * Any number of processes may do so at once.
 */
export async function migrateDatabase(
  database: DatabaseSource,
  sources: readonly (string | MigrationSource)[],
): Promise<string[]> {
  const folders = readFolders(sources)
  return await withPool(database, async (pool) => {
    await assertStoresAnyText(pool)
    const applied: string[] = []
    for (;;) {
      const step = await applyNext(database, pool, folders)
      if (step === undefined) return applied
      if (step.isLast) applied.push(step.name)
    }
  })
}

export async function assertDatabaseMigrated(
  database: DatabaseSource,
  sources: readonly (string | MigrationSource)[],
): Promise<void> {
  const folders = readFolders(sources)
  const missing = await withPool(database, async (pool) => {
    await assertStoresAnyText(pool)
    return (
      (await missingOwnMigrations(pool))[0] ?? (await findPending(pool, folders))[0]?.pending[0]
    )
  })
  if (missing) {
    throw new NotMigratedError(`The database lacks ${missing.name}. Run \`inturn migrate\`.`)
  }
}

// Each migration gets its own transaction, because it may use an enum value that the one before it
// added.
async function applyNext(
  database: DatabaseSource,
  pool: Pool,
  folders: Folder[],
): Promise<MigrationStep | undefined> {
  let started: MigrationStep | undefined
  async function apply(step: MigrationStep, sql: Connection): Promise<void> {
    started = step
    await step.apply(sql)
  }
  try {
    const next = await withLock(pool, 'migrate', async (sql) => {
      const step = await nextStep(sql, folders)
      if (step?.inTransaction) await apply(step, sql)
      return step
    })
    if (next === undefined || next.inTransaction) return next

    if (next.buildsOwnIndexes) {
      const isBuiltHere = await withLockOnOtherConnection(database, 'indexes', async () => {
        const isMissing = (await missingOwnMigrations(pool))[0]?.name === next.name
        if (isMissing) await withConnection(pool, (sql) => apply(next, sql))
        return isMissing
      })
      return isBuiltHere ? next : await applyNext(database, pool, folders)
    }

    return await withLockOnOtherConnection(database, 'migrate', async () => {
      // The lock was free for a moment, so another migrator may have gone on.
      const step = await nextStep(pool, folders)
      if (step?.inTransaction) await pool.begin((sql) => apply(step, sql))
      else if (step) await withConnection(pool, (sql) => apply(step, sql))
      return step
    })
  } catch (error) {
    throw started ? await explainFailure(started, error, pool) : error
  }
}

async function nextStep(sql: Connection, folders: Folder[]): Promise<MigrationStep | undefined> {
  const own = await missingOwnMigrations(sql)
  // The app's folders are checked first, so that a conflict stops the run before it changes
  // anything.
  const appStep = await nextAppStep(sql, folders, own.length === ownMigrations.length)
  return own[0] ?? appStep
}

async function explainFailure(step: MigrationStep, error: unknown, pool: Pool): Promise<Error> {
  const unknown = 'It is not known how much of it was committed. Run `inturn migrate` again.'
  const wasRefused = serverError(error)?.severity === 'ERROR'
  const outcome = wasRefused
    ? await step.describeFailure(pool).then(
        (left) => `${left} Fix it and run \`inturn migrate\` again.`,
        () => unknown,
      )
    : unknown
  const message = `Could not apply ${step.name} (${describeError(error)}). ${outcome}`
  return new Error(message, { cause: error })
}

/**
 * Runs a transaction that holds one of the migrators' locks. A session-level lock would not work through
 * PgBouncer.
 */
async function withLock<Result>(
  pool: Pool,
  name: LockName,
  use: (sql: Connection) => Promise<Result>,
): Promise<Result> {
  for (;;) {
    let isLocked = false
    try {
      const { result } = await pool.begin('isolation level read committed', async (sql) => {
        // The server's timeouts are meant for the migration, not for the wait behind another migrator.
        await sql.batch([
          setTimeouts(sql, String(lockTryMs), '0'),
          sql`select pg_advisory_xact_lock(hashtext('inturn'), hashtext(${asText(sql, name)}))`,
          setTimeouts(sql, null, null),
        ])
        isLocked = true
        return { result: await use(sql) }
      })
      return result
    } catch (error) {
      if (isLocked || !isLockTimeout(error)) throw error
    }
  }
}

/** Holds the lock on a second connection, for work that cannot run in a transaction. */
async function withLockOnOtherConnection<Result>(
  database: DatabaseSource,
  name: LockName,
  use: () => Promise<Result>,
): Promise<Result> {
  return await withPool(database, (pool) =>
    withLock(pool, name, async (sql) => {
      // A simple query also releases the last statement's snapshot, which an index build would wait for.
      await sql`select set_config(name, '0', true) from pg_settings
        where name in ('idle_in_transaction_session_timeout', 'transaction_timeout')`.simple()
      return await use()
    }),
  )
}

async function withConnection(pool: Pool, use: (sql: Connection) => Promise<void>): Promise<void> {
  const sql = await pool.reserve()
  try {
    await use(sql)
  } finally {
    sql.release()
  }
}

/** Sets the timeouts for this transaction. Null restores the server's own value. */
function setTimeouts(sql: Connection, lock: string | null, statement: string | null): Statement {
  return sql`
    select set_config('lock_timeout', ${lock}, true), set_config('statement_timeout', ${statement}, true)`
}

async function withPool<Result>(
  database: DatabaseSource,
  use: (pool: Pool) => Promise<Result>,
): Promise<Result> {
  const pool = openAppPool(database, 1)
  try {
    return await use(pool)
  } catch (error) {
    throw isUnreachable(error) ? new DatabaseUnreachableError(error) : error
  } finally {
    await closePool(pool)
  }
}
