import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { freePort, freshDatabase, freshFolder, freshNamespace } from '@inturn/test-support/stores'
import { drizzle } from 'drizzle-orm/postgres-js'
import { migrate as drizzleMigrate } from 'drizzle-orm/postgres-js/migrator'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { DatabaseUnreachableError, NotMigratedError } from '../errors.ts'
import { ownMigrations } from './index.ts'
import { assertDatabaseMigrated, migrateDatabase } from './migrate.ts'

async function folderOf(firstWhen, ...statements) {
  const folder = await freshFolder()
  await mkdir(join(folder, 'meta'))
  const entries = statements.map((_, n) => ({ tag: `m${n}`, when: firstWhen + n }))
  await writeFile(join(folder, 'meta/_journal.json'), JSON.stringify({ entries }))
  for (const [n, text] of statements.entries()) await writeFile(join(folder, `m${n}.sql`), text)
  return folder
}

async function open() {
  const url = await freshDatabase()
  const sql = postgres(url, { onnotice() {} })
  onTestFinished(() => sql.end())
  return { url, sql }
}

async function migrateToFirstRelease(sql) {
  await sql.unsafe(`
    create schema inturn; ${ownMigrations.slice(0, 4).join(';')};
    create table inturn.migrations as select generate_series(1, 4) as version`)
}

const counted = ['create table a (n int);\n', 'insert into a values (1);\n']

test('eight migrators at once apply each migration once', async () => {
  const { url, sql } = await open()
  const folder = await folderOf(1, ...counted)
  const applied = await Promise.all(Array.from({ length: 8 }, () => migrateDatabase(url, [folder])))
  expect(applied.flat()).toHaveLength(ownMigrations.length + 2)
  expect(await sql`select from a`).toHaveLength(1)
  await assertDatabaseMigrated(url, [folder])
})

test("a migrator waits for another beyond the server's timeouts, which its migrations keep", async () => {
  const { url, sql } = await open()
  await migrateDatabase(url, [])
  const folder = await folderOf(1, `create table a as select current_setting('lock_timeout') as ms`)
  const waiters = sql`select from pg_locks join pg_database on oid = database
    where datname = current_database() and locktype = 'advisory' and not granted
    and waitstart < clock_timestamp() - interval '100 ms'`.text
  const { migrated } = await sql.begin(async (other) => {
    await other`select pg_advisory_xact_lock(hashtext('inturn'), hashtext('migrate'))`
    const migrated = migrateDatabase(`${url}?lock_timeout=50`, [folder]).catch(String)
    await expect.poll(() => sql.unsafe(waiters), { timeout: 5_000 }).toHaveLength(1)
    return { migrated }
  })
  expect(await migrated).toEqual([`migration 1 of ${folder}`])
  expect(await sql`select ms from a`).toEqual([{ ms: '50ms' }])
})

test.each([1, 100])('a folder added later is applied, though it starts at %i', async (when) => {
  const { url, sql } = await open()
  const first = await folderOf(100, ...counted)
  await migrateDatabase(url, [first])
  const both = [first, await folderOf(when, 'insert into a values (2)')]
  await expect(assertDatabaseMigrated(url, both)).rejects.toThrow(NotMigratedError)
  await migrateDatabase(url, both)
  expect(await sql`select from a`).toHaveLength(2)
})

test('what drizzle applied is not applied again, even with other line ends', async () => {
  const { url, sql } = await open()
  const folder = await folderOf(1, ...counted)
  await drizzleMigrate(drizzle(sql), { migrationsFolder: folder })
  const file = join(folder, 'm1.sql')
  await writeFile(file, (await readFile(file, 'utf8')).replace('\n', '\r\n'))
  expect(await migrateDatabase(url, [folder])).toHaveLength(ownMigrations.length)
  expect(await sql`select from a`).toHaveLength(1)
})

test('a migration that fails is undone whole, and named', async () => {
  const { url, sql } = await open()
  const folder = await folderOf(1, counted[0], `${counted[1]}--> statement-breakpoint\nselect oops`)
  await expect(migrateDatabase(url, [folder])).rejects.toThrow(/migration 2 of .*"oops"/)
  expect(await sql`select from a`).toHaveLength(0)
})

test('an empty database is refused with the command that migrates it', async () => {
  await expect(assertDatabaseMigrated(await freshDatabase(), [])).rejects.toThrow('inturn migrate')
})

test('a database that is down or misspelt is reported without its password', async () => {
  const port = await freePort()
  const down = await migrateDatabase(`postgres://u:hunter2@127.0.0.1:${port}/d`, []).catch((e) => e)
  expect(down).toBeInstanceOf(DatabaseUnreachableError)
  const misspelt = await migrateDatabase(`u:hunter2@127.0.0.1:${port}/d`, []).catch((e) => e)
  expect(misspelt.message).toMatch('malformed')
  expect(down.stack + misspelt.stack).not.toContain('hunter2')
})

test('an index on jobs is built while jobs are accepted, and again after an interruption', async () => {
  const { url, sql } = await open()
  const earlier = ownMigrations.findIndex((text) => text.includes('jobs_by_caller'))
  await sql.unsafe(`
    create schema inturn; ${ownMigrations.slice(0, earlier).join(';')};
    create table inturn.migrations as select generate_series(1, ${earlier}) as version`)
  const accept = (connection, status = 'pending', retryOf = null) => connection`
    insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id, status, retry_of)
    values (gen_random_uuid(), nextval('inturn.job_seq'), 'm', '{k}', '', '{}', '', ${status}, ${retryOf})
    returning id`
  const [failed] = await accept(sql, 'failed')
  await accept(sql, 'pending', failed.id)
  const builds = () => sql`select pid from pg_stat_activity where datname = current_database()
    and wait_event_type = 'Lock' and query like '%create index%'`

  await sql.begin(async (worker) => {
    await accept(worker)
    const migrated = migrateDatabase(url, []).catch(String)
    await expect.poll(builds, { timeout: 10_000 }).toHaveLength(1)
    await sql.begin(async (api) => {
      await api`set local lock_timeout = '2s'`
      await accept(api)
    })
    // A migrator of release 0.1.0 would wait for this lock with a snapshot that the build waits for.
    const [lock] = await sql`
      select pg_try_advisory_xact_lock(hashtext('inturn'), hashtext('migrate')) as "isFree"`
    expect(lock).toEqual({ isFree: true })
    await sql`select pg_cancel_backend(${(await builds())[0].pid})`
    expect(await migrated).toMatch('The next run builds the indexes that are missing.')
  })
  const invalid = () => sql`select from pg_index where not indisvalid`
  expect(await invalid()).toHaveLength(1)

  await Promise.all([migrateDatabase(url, []), migrateDatabase(url, [])])
  expect(await invalid()).toHaveLength(0)
  await assertDatabaseMigrated(url, [])
  expect(await sql`select id from inturn.jobs where handled = 'retried'`).toEqual([failed])
})

test('a migration waits for a backup without making jobs wait behind it', async () => {
  const { url, sql } = await open()
  await migrateToFirstRelease(sql)
  const waits = () => sql`select from pg_stat_activity
    where datname = current_database() and wait_event in ('relation', 'PgSleep')`

  const { migrated } = await sql.begin(async (backup) => {
    await backup`lock table inturn.jobs, inturn.keys, inturn.line in access share mode`
    const migrated = migrateDatabase(url, [])
    await expect.poll(waits, { timeout: 10_000 }).toHaveLength(1)
    await sql.begin(
      (worker) =>
        worker`lock table inturn.jobs, inturn.keys, inturn.line in row exclusive mode nowait`,
    )
    return { migrated }
  })
  expect(await migrated).toHaveLength(ownMigrations.length - 4)
})

test('a role that had the grants of release 0.1.0 is ready for jobs after every migration', async () => {
  const { url, sql } = await open()
  await migrateToFirstRelease(sql)
  const role = freshNamespace()
  await sql.unsafe(`create role ${role}; grant usage on schema inturn to ${role};
    grant all on all tables in schema inturn to ${role};
    grant all on all sequences in schema inturn to ${role}`)
  await migrateDatabase(url, [])

  const rehearsed = sql.begin(async (worker) => {
    await worker`set local role ${worker(role)}`
    return await worker`select inturn.rehearse_job(gen_random_uuid())`
  })
  await expect(rehearsed).resolves.toHaveLength(1)
})
