import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createLocks, LeaseLostError } from '@inturn/locks'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { NotMigratedError, StaleFenceError } from './errors.ts'
import { fenced } from './fenced.ts'
import { migrateDatabase } from './migrations/migrate.ts'

async function setUp({ migrated = true } = {}) {
  const url = await freshDatabase()
  if (migrated) await migrateDatabase(url, [])
  const client = postgres(url)
  onTestFinished(() => client.end({ timeout: 0 }))
  await client`create table writes (who text)`
  const db = drizzle(client)
  return {
    url,
    client,
    db,
    // A namespace each, so that an earlier lease still believes itself held, as a frozen holder's does.
    async lease(keys) {
      const locks = createLocks({ redis: testRedisUrl(), namespace: freshNamespace() })
      onTestFinished(() => locks.close())
      return Object.assign(await locks.acquire(keys), { locks })
    },
    write: (lease, who, then = async (_tx) => {}) =>
      db.transaction(async (tx) => {
        await fenced(tx, lease)
        await tx.execute(sql`insert into writes values (${who})`)
        await then(tx)
      }),
    writers: async () => (await client`select who from writes`).map(({ who }) => who),
  }
}

test('an earlier lease cannot write once a later one has, on any key that they share', async () => {
  const { lease, write, writers } = await setUp()
  const early = await lease(['a', '{"b",\\}'])
  await write(await lease('{"b",\\}'), 'late')
  await expect(write(early, 'early')).rejects.toThrow(StaleFenceError)
  expect(early.signal.reason).toBeInstanceOf(LeaseLostError)
  expect(await writers()).toEqual(['late'])
})

test.each([
  ['idle', (_tx, resumed) => resumed],
  ['in mid-statement', (tx) => tx.execute(sql`select pg_sleep(600)`)],
])('a later lease ends the transaction of an earlier one that is %s', async (_, hang) => {
  const { lease, write, writers } = await setUp()
  const [early, late] = [await lease('a'), await lease('a')]
  let lateWrite: Promise<void> | undefined
  const earlyWrite = write(early, 'early', (tx) => {
    lateWrite = write(late, 'late')
    return hang(tx, lateWrite)
  })
  await expect(earlyWrite).rejects.toThrow()
  await lateWrite
  expect(await writers()).toEqual(['late'])
})

test.each(['before', 'inside'])(
  'a process frozen past its lease %s its transaction cannot commit, frees nobody and lives',
  async (when) => {
    const { url, write, writers } = await setUp()
    const [redis, namespace] = [testRedisUrl(), freshNamespace()]
    const program = new URL('./fenced.fixture.ts', import.meta.url)
    const frozen = fork(program, [when, url, redis, namespace], { execArgv: ['--import', 'tsx'] })
    onTestFinished(() => void frozen.kill('SIGKILL'))
    await once(frozen, 'message')
    frozen.kill('SIGSTOP')

    await using locks = createLocks({ redis, namespace })
    const lease = await locks.acquire('a')
    await write(lease, 'late')
    const [report, exit] = [once(frozen, 'message'), once(frozen, 'exit')]
    frozen.send('go on')
    frozen.kill('SIGCONT')
    expect((await report)[0]).toEqual({ committed: false, loss: 'LeaseLostError' })
    expect((await exit)[0]).toBe(0)
    expect(await writers()).toEqual(['late'])
    expect(await locks.inspect('a')).toMatchObject({ fence: lease.fence })
  },
)

test.each([{ mode: 'shared' }, { permits: 1 }])(
  'a lease with %o cannot be fenced',
  async (options) => {
    const { write, writers } = await setUp()
    await using locks = createLocks({ redis: testRedisUrl(), namespace: freshNamespace() })
    const refusal = /needs an exclusive lease/
    await expect(write(await locks.acquire('a', options), 'a')).rejects.toThrow(refusal)
    await expect(locks.withLock('b', (lease) => write(lease, 'b'), options)).rejects.toThrow(
      refusal,
    )
    expect(await writers()).toEqual([])
  },
)

test('an earlier lease does not end the transaction of a later one', async () => {
  const { lease, write, writers } = await setUp()
  const [early, late] = [await lease('a'), await lease('a')]
  await write(late, 'late', () => expect(write(early, 'early')).rejects.toThrow(StaleFenceError))
  expect(await writers()).toEqual(['late'])
})

test('when Postgres knows a fence beyond the clock of Redis, the next grant exceeds it', async () => {
  const { lease, write, writers, client } = await setUp()
  const first = await lease('a')
  await client`insert into inturn.keys (key, fence) values ('a', ${first.fence + 86_400e6})`
  await expect(write(first, 'first')).rejects.toThrow(StaleFenceError)
  await first.release()
  await first.locks.withLock('a', (second) => write(second, 'second'))
  expect(await writers()).toEqual(['second'])
})

test('a nested call fences every key that it asked for, each with its own grant', async () => {
  const { lease, write, writers, client } = await setUp()
  await using locks = createLocks({ redis: testRedisUrl(), namespace: freshNamespace() })
  const working = locks.withLock(['a', 'z'], async (outer) => {
    const fence = await locks.withLock(['a', 'b'], (inner) =>
      write(inner, 'nested').then(() => inner.fence),
    )
    expect(await client`select key, fence::float8 from inturn.keys order by key`).toEqual([
      { key: 'a', fence: outer.fence },
      { key: 'b', fence },
    ])
    await write(await lease('a'), 'late')
    await locks.withLock(['a', 'b'], (inner) => write(inner, 'stale'))
  })
  await expect(working).rejects.toThrow(StaleFenceError)
  expect(await writers()).toEqual(['nested', 'late'])
})

test('a second transaction under one lease is told that the first is still open', async () => {
  const { lease, write, writers } = await setUp()
  const held = await lease('a')
  await write(held, 'first', () =>
    expect(write(held, 'second')).rejects.toThrow('another transaction under this lease'),
  )
  expect(await writers()).toEqual(['first'])
})

test('a key that Postgres cannot take is refused with the reason', async () => {
  const { lease, write, writers } = await setUp()
  const longest = randomBytes(1_024).toString('hex')
  await write(await lease(longest), 'longest')
  await expect(write(await lease(`${longest}x`), 'long')).rejects.toThrow('the limit is 2048')
  await expect(write(await lease('a\0'), 'nul')).rejects.toThrow('no NUL')
  await expect(write(await lease('a\ud800'), 'half')).rejects.toThrow('surrogate pair')
  expect(await writers()).toEqual(['longest'])
})

test('fenced says so when it is given no transaction, or an unmigrated database', async () => {
  const { lease, write, db } = await setUp({ migrated: false })
  const held = await lease('a')
  await expect(fenced(db, held)).rejects.toThrow('db.transaction()')
  await expect(write(held, 'nobody')).rejects.toThrow(NotMigratedError)
})
