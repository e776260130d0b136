import type { NewJob } from '@inturn/db'
import { range } from '@inturn/test-support/crowd'
import { freshDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { freshId } from '../jobs/identity.ts'
import { migrate } from '../stores/migrate.ts'
import { Backlogs } from './backlogs.ts'

const max = 4_000

const jobOn = (key: string): NewJob => ({
  id: freshId(),
  mutation: 'm',
  version: 1,
  keys: [key],
  inputJson: '1',
  fingerprint: '',
  callerId: '',
  callerJson: '{}',
})

async function setUp() {
  const database = await freshDatabase()
  await migrate({ database })
  const sent: string[] = []
  const pool = postgres(database, { debug: (_, query) => sent.push(query) })
  onTestFinished(() => pool.end())
  return { pool, countsSent: () => sent.filter((query) => query.includes('as pending')).length }
}

/** Counts are cached for a short time, which must not run out here on a slow machine. */
function stopClock() {
  const clock = vi.spyOn(performance, 'now').mockReturnValue(performance.now())
  onTestFinished(() => clock.mockRestore())
}

test('processes that share a line keep it near the limit, and seldom count it', async () => {
  const { pool, countsSent } = await setUp()
  const processes = [new Backlogs(pool, max), new Backlogs(pool, max)]

  let [inserts, total] = [0, 0]
  for (let isFull = false; !isFull; inserts++) {
    const backlogs = processes[inserts % 2]
    const jobs = Array.from({ length: 20 }, () => jobOn('hot'))
    const { inserted, overLimit } = await backlogs.insert(jobs)
    backlogs.add(jobs.slice(0, inserted.length))
    total += inserted.length
    isFull = Boolean(overLimit?.size) || total > 2 * max
  }
  expect(total).toBeGreaterThanOrEqual(max)
  expect(total).toBeLessThanOrEqual(max * 1.1)
  expect(countsSent()).toBeLessThan(inserts / 7)
})

test('a count that Postgres has contradicted is not trusted, however recent', async () => {
  const { pool } = await setUp()
  stopClock()
  const [first, second] = [new Backlogs(pool, 10), new Backlogs(pool, 10)]
  await first.insert([jobOn('hot')])
  await first.insert([jobOn('hot')])
  await second.insert(range(8).map(() => jobOn('hot')))

  const late = jobOn('hot')
  expect(await first.insert([late])).toEqual({ inserted: [], overLimit: new Set([late.id]) })
})

test('a full line stays full while the process evicts its cached counts', async () => {
  const { pool } = await setUp()
  stopClock()
  const backlogs = new Backlogs(pool, 1)
  await backlogs.insert([jobOn('full')])

  const late = jobOn('full')
  for (const batch of range(6)) {
    const others = range(1_000).map((index) => jobOn(`${batch} ${index} `.padEnd(512, 'x')))
    expect(await backlogs.findOverLimit([late, ...others])).toEqual(new Set([late.id]))
  }
})

test('a process remembers thousands of short keys, and does not count their lines again', async () => {
  const { pool, countsSent } = await setUp()
  const backlogs = new Backlogs(pool, max)
  for (const batch of range(5)) {
    await backlogs.findOverLimit(range(1_000).map((index) => jobOn(`post:${batch}-${index}`)))
  }
  const before = countsSent()
  expect((await backlogs.insert([jobOn('post:0-0')])).inserted).toHaveLength(1)
  expect(countsSent()).toBe(before)
})
