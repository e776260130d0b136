import { cp, readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { defineApp } from '@inturn/core'
import { livePid } from '@inturn/servers'
import { startCommand } from '@inturn/test-support/command'
import { freePort, freshFolder, startPostgres, testRedisUrl } from '@inturn/test-support/stores'
import { linkedProject } from '@inturn/test-support/user-project'
import { Redis } from 'ioredis'
import postgres from 'postgres'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import { startTestApp } from '../index.ts'
import app from './jar.fixture.ts'

// The shared Postgres holds the test databases of other files.
let postgresUrl: string
beforeAll(async () => {
  const server = await startPostgres({ directory: await freshFolder() })
  postgresUrl = server.url
  return () => server.stop()
})

async function givenServers() {
  const servers = { postgres: postgresUrl, redis: testRedisUrl() }
  const sql = postgres(servers.postgres, { max: 1 })
  const redis = new Redis(servers.redis)
  onTestFinished(() => Promise.all([sql.end(), redis.quit()]).then(() => {}))
  const databases = async () =>
    (await sql`select datname from pg_database where datname like 'inturn_test%'`).map(
      ({ datname }) => datname,
    )
  const tables = () => sql`select relname from pg_stat_user_tables`
  return { servers, sql, redis, databases, tables }
}

test('on given servers, it keeps out of the named database and removes what it made', async () => {
  const { servers, redis, databases, tables } = await givenServers()
  const jars = await startTestApp({ app, ...servers })
  await jars.call('fill', { jar: 'a' })
  const [name] = await databases()
  expect(await redis.keys(`*${name}*`)).not.toEqual([])

  await jars.close()
  expect(await databases()).toEqual([])
  expect(await redis.keys(`*${name}*`)).toEqual([])
  expect(await tables()).toHaveLength(0)
})

test('a start that fails says why, and leaves nothing', async () => {
  const { servers, databases, tables } = await givenServers()
  const start = (options) => startTestApp({ app, ...servers, ...options })
  const pinned = `${servers.postgres}?database=${new URL(servers.postgres).pathname.slice(1)}`
  const nowhere = `127.0.0.1:${await freePort()}`

  await expect(start({ postgres: pinned })).rejects.toThrow('whatever its path says')
  await expect(start({ postgres: `postgres://${nowhere}` })).rejects.toThrow('ECONNREFUSED')
  await expect(start({ redis: `redis://${nowhere}` })).rejects.toThrow(/Redis.*ECONNREFUSED/)
  await expect(start({ app: defineApp({ mutations: {}, migrations: 'none' }) })).rejects.toThrow(
    'Cannot read the migrations',
  )
  await expect(start({ database: servers.postgres })).rejects.toThrow('It takes app, routes')
  expect(await databases()).toEqual([])
  expect(await tables()).toHaveLength(0)
})

test('what a killed runner left on given servers goes with a later start, and nothing else', async () => {
  const { servers, sql, redis, databases } = await givenServers()
  const named = (seconds: number, digit: string) => `inturn_test_${seconds}_${digit.repeat(16)}`
  const now = Math.floor(Date.now() / 1_000)
  const abandoned = named(now - 100, 'a')
  const kept = [named(now - 100, 'b'), named(now, 'c'), 'inturn_test_mine']
  for (const name of [abandoned, ...kept]) await sql`create database ${sql(name)}`
  onTestFinished(async () => {
    for (const name of kept) await sql`drop database ${sql(name)} with (force)`
  })
  await redis.set(`{${abandoned}}:left`, '')
  const inUse = postgres(servers.postgres, { database: kept[0] })
  await inUse`select 1`

  await (await startTestApp({ app, ...servers })).close()
  await inUse.end()
  expect((await databases()).sort()).toEqual(kept)
  expect(await redis.exists(`{${abandoned}}:left`)).toBe(0)
})

const runner = `
import { once } from 'node:events'
import { startTestApp } from 'inturn/testing'
import app from './app.ts'

const apps = await Promise.all([startTestApp({ app }), startTestApp({ app })])
const jobs = await Promise.all(apps.map((it) => it.call('add', { id: 'a', by: 1 })))
const told = once(process, 'SIGUSR2')
console.log('totals', jobs.map((job) => job.result.total).join())
await told
await Promise.all(apps.map((it) => it.close()))
`

test.for(['SIGUSR2', 'SIGKILL'] as const)(
  'private stores are shared, ignore DATABASE_URL, and go when the runner ends by %s',
  async (signal) => {
    const { servers, databases, tables } = await givenServers()
    const TMPDIR = await freshFolder()
    const tsx = import.meta.resolve('tsx')
    const command = startCommand('node', ['--import', tsx, 'runner.ts'], {
      cwd: await linkedProject({ 'runner.ts': runner }),
      env: {
        TMPDIR,
        TSX_DISABLE_CACHE: '1',
        DATABASE_URL: servers.postgres,
        REDIS_URL: servers.redis,
        INTURN_TEST_POSTGRES_URL: '',
        INTURN_TEST_REDIS_URL: '',
      },
    })
    expect((await command.printed(/totals (.*)/))[1]).toBe('1,1')
    expect(await databases()).toEqual([])
    expect(await tables()).toHaveLength(0)

    // The pid files are about to go.
    const copies = await freshFolder()
    const pidFiles = await readdir(TMPDIR)
    for (const name of pidFiles) await cp(join(TMPDIR, name, 'server.pid'), join(copies, name))
    const running = async () =>
      (await Promise.all(pidFiles.map((name) => livePid(join(copies, name))))).filter(Boolean)
    expect(await running()).toHaveLength(2)

    command.signal(signal)
    expect(await command.ended).toMatchObject({ code: signal === 'SIGKILL' ? null : 0, stderr: '' })
    await expect.poll(running, { timeout: 20_000 }).toEqual([])
    await expect.poll(() => readdir(TMPDIR), { timeout: 20_000 }).toEqual([])
  },
)
