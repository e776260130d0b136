import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { expect, test } from 'vitest'
import { latch, on, rig } from '../rig.fixture.ts'
import { sampleLoadEveryMs } from '../tuning.ts'
import { BusyLimit } from './busy-limit.ts'

test('keys with a backlog leave a slot free, even before any of them has run', async () => {
  const mayEnd = latch()
  let running = 0
  const hang = on(async () => {
    running++
    await mayEnd.opened
  })
  const { inturn, work } = await rig({ hang, quick: on(() => {}) })
  await Promise.all(
    Array.from({ length: 60 }, (_, n) => inturn.submit('hang', { key: `${n % 20}` })),
  )
  await work({ concurrency: 4 })
  await expect.poll(() => running, { timeout: 10_000 }).toBeGreaterThanOrEqual(3)
  const signal = AbortSignal.timeout(10_000)
  expect(await inturn.call('quick', { key: 'cold' }, { signal })).toMatchObject({
    status: 'committed',
  })
  expect(running).toBe(3)
  mayEnd.open()
})

test('busy keys give way on a full event loop, and only while other keys have work', async () => {
  const limit = new BusyLimit(16)
  const underLoad = () => {
    blockEventLoop(4 * sampleLoadEveryMs)
    return limit.current()
  }
  // The event loop is measured only once it has turned.
  await new Promise(setImmediate)
  expect([underLoad(), underLoad()]).toEqual([12, 12])
  limit.noteOtherKey()
  expect([underLoad(), underLoad()]).toEqual([6, 3])
  await expect.poll(() => limit.current(), { timeout: 10_000 }).toBe(12)
})
