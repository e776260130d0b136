import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { eventually, scene } from './scene.fixture.ts'

/** Makes connections that count their scripts, and can hold back what they hear. */
function spy() {
  const state = { scripts: 0, heldBack: undefined, redis }
  function redis() {
    const client = new Redis(testRedisUrl())
    const { sendCommand, emit } = client
    client.sendCommand = (command, ...rest) => {
      if (/^(eval|hdel)/.test(command.name)) state.scripts++
      return sendCommand.call(client, command, ...rest)
    }
    client.emit = (...event) =>
      event[0] === 'message' && state.heldBack
        ? state.heldBack.push(() => emit.apply(client, event))
        : emit.apply(client, event)
    return client
  }
  return state
}

test('a contended grant costs two scripts at most, whichever client the waiter has', async () => {
  const { client } = scene()
  const seen = spy()
  const [one, other] = [client({ redis: seen.redis }), client({ redis: seen.redis })]
  const loop = async (locks) => {
    for (let count = 0; count < 100; count++) await locks.withLock('a', () => {})
  }
  await Promise.all([one, one, other, other].map(loop))
  expect(seen.scripts / 400).toBeGreaterThanOrEqual(1)
  expect(seen.scripts / 400).toBeLessThan(2.25)
})

test("a key that passes among one client's callers costs one script a grant", async () => {
  const seen = spy()
  const locks = scene().client({ redis: seen.redis })
  const loop = async () => {
    for (let count = 0; count < 100; count++) {
      const lease = await locks.acquire('a')
      await nextTurn()
      await lease.release()
    }
  }
  await Promise.all([loop(), loop(), loop(), loop()])
  expect(seen.scripts / 400).toBeGreaterThanOrEqual(1)
  expect(seen.scripts / 400).toBeLessThan(1.5)
})

test('a waiter that misses word of a hand-over finds the lease when it next looks', async () => {
  const { client, subscriptions } = scene()
  const seen = Object.assign(spy(), { heldBack: [] })
  const locks = client()
  const holder = await locks.acquire('a')
  const waiting = client({ redis: seen.redis }).acquire('a')
  await eventually(subscriptions).toBe(1)
  await holder.release()
  const { fence } = await locks.inspect('a')
  expect(await waiting).toMatchObject({ fence })
})

test('word of a hand-over that arrives after the lease has ended is ignored', async () => {
  const { client, queued } = scene()
  const seen = Object.assign(spy(), { heldBack: [] })
  const locks = client()
  const first = await locks.acquire('a')
  const waiting = client({ redis: seen.redis }).acquire('a')
  await eventually(() => seen.scripts).toBeGreaterThanOrEqual(2)
  await sleep(20)
  await first.release()
  await locks.forceRelease('a')
  const second = await locks.acquire('a', { waitMs: 0 })
  await queued('a', 1)

  expect(seen.heldBack).toHaveLength(1)
  for (const deliver of seen.heldBack.splice(0)) deliver()
  seen.heldBack = undefined
  await second.release()
  expect((await waiting).fence).toBeGreaterThan(second.fence)
})
