// Turns inturn's own migrations into steps. A migration runs in one transaction, unless it builds
// indexes on `inturn.jobs` with `create index concurrently`, which lets accepts and workers go on.

import type { Connection } from '../connection/pool.ts'
import { ownMigrations } from './index.ts'
import { ensureSchema, fullyUndoneMessage, hasTable, type MigrationStep } from './step.ts'

const concurrentBuild = /create index concurrently if not exists (\w+)/

/** Returns a migration as it runs on a database that has no jobs, where no build takes time. */
export function withoutConcurrentBuilds(text: string): string {
  return text.replaceAll('create index concurrently', 'create index')
}

export async function missingOwnMigrations(sql: Connection): Promise<MigrationStep[]> {
  const started = await hasTable(sql, 'inturn', 'migrations')
  const done = started ? await sql`select version from inturn.migrations` : []
  if (done.length >= ownMigrations.length) return []
  const hasJobs = done.length > 0 && (await hasStoredJobs(sql))
  return ownMigrations
    .map((text, index): MigrationStep => {
      const inTransaction = !(hasJobs && concurrentBuild.test(text))
      return {
        name: `inturn's migration ${index + 1}`,
        isLast: true,
        inTransaction,
        buildsOwnIndexes: !inTransaction,
        describeFailure: async () =>
          inTransaction ? fullyUndoneMessage : 'The next run builds the indexes that are missing.',
        async apply(sql) {
          if (!started) await createHistory(sql)
          if (started && inTransaction) await waitForOpenTransactions(sql)
          if (inTransaction) await sql.unsafe(withoutConcurrentBuilds(text))
          else await applyEachStatement(sql, text)
          await sql`insert into inturn.migrations (version) values (${index + 1})`
        },
      }
    })
    .slice(done.length)
}

/** This asks for the file's size, because dead rows also make a build slow. */
async function hasStoredJobs(sql: Connection): Promise<boolean> {
  const rows = await sql`
    select from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where nspname = 'inturn' and relname = 'jobs' and pg_relation_size(pg_class.oid) > 0`
  return rows.length > 0
}

/**
 * Waits for the transactions that are using inturn's tables now. A migration that queued for a lock
 * behind a long one, such as a backup, would make every job queue behind the migration. Autovacuum
 * is left out, because it yields to a migration.
 */
async function waitForOpenTransactions(sql: Connection): Promise<void> {
  await sql.unsafe(`do $$
    declare
      awaited text[];
    begin
      loop
        select array_agg(virtualtransaction) into awaited
        from pg_locks join pg_class on pg_class.oid = relation
        where database = (select oid from pg_database where datname = current_database())
          and relnamespace = 'inturn'::regnamespace and relkind = 'r' and relname <> 'migrations'
          and granted and pid <> pg_backend_pid() and mode <> 'ShareUpdateExclusiveLock'
          and (awaited is null or virtualtransaction = any(awaited));
        exit when awaited is null;
        perform pg_sleep(0.1);
      end loop;
    end $$`)
}

async function createHistory(sql: Connection): Promise<void> {
  await ensureSchema(sql, 'inturn')
  await sql`create table inturn.migrations (
    version integer primary key, applied_at timestamptz not null default now())`
}

async function applyEachStatement(sql: Connection, text: string): Promise<void> {
  for (const statement of text.split('--> statement-breakpoint')) {
    const [, index] = concurrentBuild.exec(statement) ?? []
    if (index) await dropIfInvalid(sql, `inturn.${index}`)
    await sql.unsafe(statement)
  }
}

/** An interrupted build leaves an invalid index, which `if not exists` would take for finished. */
async function dropIfInvalid(sql: Connection, index: string): Promise<void> {
  const invalid =
    await sql`select from pg_index where indexrelid = to_regclass(${index}) and not indisvalid`
  if (invalid.length > 0) await sql.unsafe(`drop index concurrently ${index}`)
}
