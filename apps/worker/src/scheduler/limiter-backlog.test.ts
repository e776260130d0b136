import { effect, LimitStore } from '@inturn/core'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { LimitedKeys } from '../maintenance/limited-keys.ts'
import { latch, rig } from '../rig.fixture.ts'
import { HeadReader } from './head-reader.ts'

const backlog = 10_000
const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 50 })

test("one tenant's 10 000 waiting jobs cost a sweep no more than 100 do, and hold up no other tenant", async () => {
  const spies = [
    vi.spyOn(HeadReader.prototype, 'read'),
    vi.spyOn(HeadReader.prototype, 'peek'),
    vi.spyOn(LimitedKeys.prototype, 'beginSweep'),
    vi.spyOn(LimitStore.prototype, 'update'),
  ]
  const [read, peek, sweep, update] = spies
  const size = (spy) => spy.mock.calls.reduce((sum, [list]) => sum + list.length, 0)
  onTestFinished(() => void vi.restoreAllMocks())
  async function nextSweeps(count) {
    for (const spy of spies) spy.mockClear()
    await until(() => expect(sweep.mock.calls.length).toBeGreaterThanOrEqual(count))
  }

  const [first, last, ran] = [latch(), latch(), []]
  const call = effect({
    input: z.object({ tenant: z.string(), n: z.int() }),
    limit: { concurrency: 1, by: ({ tenant }) => tenant },
    timeoutMs: 600_000,
    async run({ tenant, n }) {
      if (tenant === 'quiet') return
      ran.push(n)
      await (ran.length <= 200 ? first : last).opened
    },
  })
  const { inturn, work, db } = await rig({ call })
  await work()
  for (let from = 0; from < backlog; from += 500) {
    const inputs = Array.from({ length: 500 }, (_, n) => ({ tenant: 'loud', n: from + n }))
    await Promise.all(inputs.map((input) => inturn.submit('call', input)))
  }
  await until(() => expect(size(read)).toBeGreaterThanOrEqual(backlog))
  await until(async () => {
    await nextSweeps(3)
    expect(size(read)).toBe(0)
    expect(size(peek)).toBeLessThanOrEqual(100 * (sweep.mock.calls.length + 1))
  })

  for (const spy of spies) spy.mockClear()
  expect(await inturn.call('call', { tenant: 'quiet', n: 1 })).toMatchObject({
    status: 'committed',
  })
  expect(size(read)).toBeLessThanOrEqual(3)
  expect(ran).toHaveLength(1)

  first.open()
  await until(() => expect(ran).toHaveLength(201))
  expect(size(read)).toBeLessThan(2 * 200)
  expect(Math.max(...ran)).toBeLessThan(1_000)

  // Jobs that have ended are dropped together, and are not woken one by one.
  await db`delete from inturn.jobs where status = 'pending' and (input->>'n')::int not in (${ran.at(-1)}, ${backlog - 1})`
  update.mockClear()
  last.open()
  await until(() => expect(ran.at(-1)).toBe(backlog - 1))
  expect(update.mock.calls.length).toBeLessThan(backlog / 10)
}, 150_000)
