import { type AppMigration, missingOfApp, readFolders } from './app-migrations.ts'
import {
  DatabaseUnreachableError,
  describeError,
  isUnreachable,
  NotMigratedError,
} from './errors.ts'
import { ensureSchema, hasTable, type Migration } from './migration.ts'
import { ownMigrations } from './migrations/index.ts'
import type { Statement } from './planner.ts'
import { type Connection, closePool, type DatabaseSource, openAppPool, type Pool } from './pool.ts'

/**
 * Applies inturn's migrations, then those in the drizzle-kit folders, and returns their names.
 * Any number of processes may do so at once.
 */
export async function migrateDatabase(
  database: DatabaseSource,
  folders: readonly string[],
): Promise<string[]> {
  const ofApp = readFolders(folders)
  return await withPool(database, async (pool) => {
    const applied: string[] = []
    for (;;) {
      const name = await applyNext(pool, ofApp)
      if (name === undefined) return applied
      applied.push(name)
    }
  })
}

export async function assertDatabaseMigrated(
  database: DatabaseSource,
  folders: readonly string[],
): Promise<void> {
  const ofApp = readFolders(folders)
  const [missing] = await withPool(database, (pool) => findMissing(pool, ofApp))
  if (missing) {
    throw new NotMigratedError(`The database lacks ${missing.name}. Run \`inturn migrate\`.`)
  }
}

// A transaction each, since a migration may use an enum value that the one before it added.
async function applyNext(pool: Pool, ofApp: AppMigration[]): Promise<string | undefined> {
  return await pool.begin('isolation level read committed', async (sql) => {
    // The server's timeouts are meant for the migration, not for the wait behind another migrator.
    await sql.batch([
      setTimeouts(sql, '0'),
      sql`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('migrate'))`,
      setTimeouts(sql, null),
    ])
    const [next] = await findMissing(sql, ofApp)
    await next?.apply(sql).catch((error: unknown) => {
      const message = `Could not apply ${next.name} (${describeError(error)}). It was undone: mend it and migrate again.`
      throw new Error(message, { cause: error })
    })
    return next?.name
  })
}

/** Null restores the server's own. */
function setTimeouts(sql: Connection, value: string | null): Statement {
  return sql`
    select set_config('lock_timeout', ${value}, true), set_config('statement_timeout', ${value}, true)`
}

async function findMissing(sql: Connection, ofApp: AppMigration[]): Promise<Migration[]> {
  return [...(await missingOwn(sql)), ...(await missingOfApp(sql, ofApp))]
}

async function missingOwn(sql: Connection): Promise<Migration[]> {
  const started = await hasTable(sql, 'inturn', 'migrations')
  const done = started ? await sql`select version from inturn.migrations` : []
  return ownMigrations
    .map((text, index) => ({
      name: `inturn's migration ${index + 1}`,
      async apply(sql: Connection): Promise<void> {
        if (!started) {
          await ensureSchema(sql, 'inturn')
          await sql`create table inturn.migrations (
            version integer primary key, applied_at timestamptz not null default now())`
        }
        await sql.unsafe(text)
        await sql`insert into inturn.migrations (version) values (${index + 1})`
      },
    }))
    .slice(done.length)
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
