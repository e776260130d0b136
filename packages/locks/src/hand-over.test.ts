import { setTimeout as sleep } from 'node:timers/promises'
import { testRedisUrl } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { eventually, testbed } from './testbed.fixture.ts'

/** Makes connections that count their scripts, and can delay their pub/sub messages. */
function spy() {
  const state = { scripts: 0, heldBack: undefined, redis }
  function redis() {
    const client = new Redis(testRedisUrl())
    const { sendCommand, emit } = client
    client.sendCommand = (command, ...rest) => {
      if (/^eval/.test(command.name)) state.scripts++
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
  const { client } = testbed()
  const seen = spy()
  const [one, other] = [client({ redis: seen.redis }), client({ redis: seen.redis })]
  const loop = async (locks) => {
    for (let count = 0; count < 100; count++) await locks.withLock('a', () => {})
  }
  await Promise.all([one, one, other, other].map(loop))
  expect(seen.scripts / 400).toBeGreaterThanOrEqual(1)
  expect(seen.scripts / 400).toBeLessThan(2.25)
})

test("a client's callers are served in the order of their calls, behind earlier waiters", async () => {
  const { client, queued, leftovers } = testbed()
  const [locks, rival] = [client(), client()]
  const holder = await locks.acquire('a')
  const order = []
  const earlier = rival.withLock('a', () => order.push('earlier'))
  await queued('a', 1)
  const mine = ['first', 'second'].map((name) => locks.withLock('a', () => order.push(name)))
  const released = holder.release()
  const later = locks.withLock('a', () => order.push('later'), { mode: 'shared' })
  await Promise.all([earlier, ...mine, released, later])
  expect(order).toEqual(['earlier', 'first', 'second', 'later'])
  expect(await leftovers()).toEqual([])
})

test('a release hands the key to the first waiter before it returns', async () => {
  const { client, queued, subscriptions } = testbed()
  const [locks, rival] = [client(), client()]
  const lease = await locks.acquire('a')
  const waiting = rival.acquire('a')
  await queued('a', 1)
  await eventually(subscriptions).toBe(1)
  await lease.release()
  const state = await locks.inspect('a')
  expect(state).toMatchObject({ fence: (await waiting).fence, waiters: 0 })
})

test('a waiter that misses the message of a hand-over finds the lease on its next attempt', async () => {
  const { client, subscriptions } = testbed()
  const seen = Object.assign(spy(), { heldBack: [] })
  const locks = client()
  const holder = await locks.acquire('a')
  const waiting = client({ redis: seen.redis }).acquire('a')
  await eventually(subscriptions).toBe(1)
  await holder.release()
  const { fence } = await locks.inspect('a')
  expect(await waiting).toMatchObject({ fence })
})

test('the message of a hand-over is ignored if it arrives after the lease has ended', async () => {
  const { client, queued } = testbed()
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
