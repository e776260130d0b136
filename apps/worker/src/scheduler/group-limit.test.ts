import { expect, test } from 'vitest'
import { sampleGroupsEveryMs } from '../tuning.ts'
import { Slots } from './slots.ts'

test('a saturated worker runs few groups at once, and more as soon as they leave it idle', async () => {
  const slots = new Slots(16)
  const takeForGroup = async () => {
    const slot = await slots.take('fresh', 0)
    slot?.countAsGroup()
    return slot
  }
  const groups = [await takeForGroup()]
  // Nothing here yields to the event loop, so it never idles.
  for (let samples = 0; samples < 20; samples++) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, sampleGroupsEveryMs + 1)
    ;(await slots.take('fresh', 0))?.release()
  }
  for (let n = 1; n < 16; n++) groups.push(await takeForGroup())
  expect(groups.filter(Boolean)).toHaveLength(4)

  groups[0].release()
  expect(await takeForGroup()).toBeDefined()
  await expect.poll(() => takeForGroup().then(() => slots.inUse), { timeout: 30_000 }).toBe(16)
})
