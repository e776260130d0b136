import { randomUUID } from 'node:crypto'
import { effect } from '@inturn/core'
import { fenced, StaleFenceError } from '@inturn/db'
import { createLocks, redisPrefix } from '@inturn/locks'
import { freshNamespace } from '@inturn/test-support/stores'
import { drizzle } from 'drizzle-orm/postgres-js'
import { Redis } from 'ioredis'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { on, rig } from '../rig.fixture.ts'

const retentionMs = 1_000
const patiently = { timeout: 30_000, interval: 100 }

let outsideWork = async () => {}
const mutations = {
  say: on((_, { emit }) => emit('said', null)),
  click: on(() => null, { dedupeWindowMs: 60_000 }),
  quiet: on(() => null),
  keyless: effect({ input: z.null(), run: () => null }),
  long: effect({ input: z.null(), timeoutMs: 60_000, run: () => outsideWork() }),
}

async function rowCounts(db): Promise<Record<string, number>> {
  const tables = await db`select tablename from pg_tables where schemaname = 'inturn'`
  const counts = {}
  for (const { tablename } of tables) {
    const [{ count }] = await db`select count(*)::int from inturn.${db(tablename)}`
    counts[tablename] = count
  }
  return counts
}

/** The number of keys, and of the items in them. */
async function redisSize(redis: Redis, namespace: string): Promise<number> {
  const lengthOf = { list: 'llen', zset: 'zcard', set: 'scard', hash: 'hlen', stream: 'xlen' }
  let size = 0
  for (const name of await redis.keys(`${redisPrefix(namespace)}*`)) {
    const command = lengthOf[await redis.type(name)]
    size += 1 + (command ? await redis[command](name) : 0)
  }
  return size
}

test('under steady load, every table and Redis stop growing', async () => {
  const { options, inturn, db, logs, work } = await rig(mutations)
  const redis = new Redis(options.redis)
  onTestFinished(() => redis.disconnect())
  const startedAt = performance.now()
  await Promise.all([work({ retentionMs }), work({ retentionMs })])

  let rounds = 0
  async function round(): Promise<void> {
    const key = `fixed:${rounds++ % 4}`
    const click = { key, rounds }
    await Promise.all([
      inturn.call('say', { key }),
      inturn.call('click', click),
      inturn.call('click', click),
      inturn.call('quiet', { key: randomUUID() }),
      inturn.call('keyless', null),
    ])
  }
  // Each span is counted in rounds and lasts a retention at least, so a slow machine only takes longer.
  async function span(): Promise<number> {
    const [start, until] = [rounds, performance.now() + 2.5 * retentionMs]
    while (rounds < start + 150 || performance.now() < until) await round()
    return rounds - start
  }
  await span()
  const [redisBefore, tablesBefore] = [
    await redisSize(redis, options.namespace),
    await rowCounts(db),
  ]
  await span()
  const lastRounds = await span()

  const loaded = await rowCounts(db)
  expect(loaded.jobs).toBeLessThan(5 * lastRounds)
  for (const table of ['events', 'dedupe_windows']) {
    expect(loaded[table], table).toBeLessThan(lastRounds)
  }
  expect(loaded.keys).toBeLessThan(2 * lastRounds)
  expect(await redisSize(redis, options.namespace)).toBeLessThan(redisBefore + 400)
  await expect
    .poll(() => rowCounts(db), patiently)
    .toEqual({
      ...tablesBefore,
      history: expect.any(Number),
      jobs: 0,
      line: 0,
      events: 0,
      dedupe_windows: 0,
      keys: 4,
      pruned_events: 4,
    })
  // The history outlasts the retention. Each worker adds a sample every 5 s, and a few rows a minute.
  const { history } = await rowCounts(db)
  const elapsedMs = performance.now() - startedAt
  expect(history).toBeLessThanOrEqual(2 * (elapsedMs / 5_000 + 3 * Math.ceil(elapsedMs / 60_000)))
  const [{ emitted }] = await db`select sum(last_event)::int as emitted from inturn.keys`
  expect(emitted).toBe(rounds)
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test('pruning shuts out a holder that was frozen, but not one that keeps its lease', async () => {
  const { options, db, work } = await rig(mutations)
  const client = postgres(options.database)
  onTestFinished(() => client.end())
  const write = (lease) => drizzle(client).transaction((tx) => fenced(tx, lease))
  function locksIn(namespace) {
    const locks = createLocks({ redis: options.redis, namespace })
    onTestFinished(() => locks.close())
    return locks
  }
  // In a namespace of its own it still believes itself held, as a frozen holder does.
  const frozen = await locksIn(freshNamespace()).acquire('contested')
  const locks = locksIn(options.namespace)
  const kept = await locks.acquire('kept')
  await write(kept)
  await locks.withLock('contested', write)

  await work({ retentionMs })
  await expect.poll(() => db`select key from inturn.keys`, patiently).toEqual([{ key: 'kept' }])
  await expect(write(frozen)).rejects.toThrow(StaleFenceError)
  await write(kept)
  await locks.withLock('contested', write)
})

test('an effect that runs for longer than the retention still stores its outcome', async () => {
  const { inturn, db, work } = await rig(mutations)
  await work({ retentionMs })
  let runs = 0
  outsideWork = async () => {
    runs++
    // Its key's fence is later than this effect's, and becomes the floor.
    await inturn.call('quiet', { key: 'later' })
    await expect.poll(() => db`select from inturn.keys where key = 'later'`, patiently).toEqual([])
  }
  expect([(await inturn.call('long', null)).status, runs]).toEqual(['committed', 1])
})
