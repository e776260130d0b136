import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { LeaseLostError } from './index.ts'
import { testbed, waitForLoss } from './testbed.fixture.ts'

test('inspect says who holds a key, for how long, and how many wait', async () => {
  const { client, worker, queued } = testbed()
  const locks = client()
  expect(await locks.inspect('a')).toEqual({ mode: 'free', holders: [], waiters: 0 })
  const { fence } = await locks.acquire('a', { leaseMs: 60_000 })
  locks.acquire('a').catch(() => {})
  await queued('a', 1)
  const remainingMs = expect.toSatisfy((ms) => ms > 50_000 && ms <= 60_000)
  const holders = [{ kind: 'direct', host: hostname(), pid: process.pid, remainingMs }]
  expect(await locks.inspect('a')).toEqual({ mode: 'exclusive', fence, holders, waiters: 1 })

  await locks.acquire('b', { permits: 3, leaseMs: 60_000 })
  expect(await locks.inspect('b')).toEqual({ mode: 'shared', permits: 3, holders, waiters: 0 })
  await worker().tryAcquire(['c'])
  expect((await locks.inspect('c')).holders).toMatchObject([{ kind: 'worker' }])
})

test('forceRelease gives the key to its waiter, even if resent, and the holder is told', async () => {
  const { client, proxy, queued } = testbed()
  const network = await proxy()
  const [locks, operator] = [client({ leaseMs: 600 }), client({ redis: network.url })]
  expect(await operator.forceRelease('a')).toBe(false)
  const evicted = await locks.acquire('a')
  const waiting = locks.acquire('a')
  await queued('a', 1)
  const [, wasHeld] = await Promise.all([
    network.dropReplyTo(/direct\//),
    operator.forceRelease('a'),
  ])
  expect(wasHeld).toBe(true)
  expect(await waitForLoss(evicted)).toBeInstanceOf(LeaseLostError)
  const { fence } = await waiting
  expect(await operator.inspect('a')).toMatchObject({ fence })
})

test.each([{}, { mode: 'shared' }])('extend prolongs a fixed lease with %o', async (options) => {
  const locks = testbed().client()
  const lease = await locks.acquire('a', { ...options, leaseMs: 300, renew: false })
  await lease.extend(60_000)
  await lease.extend(10)
  await sleep(400)
  expect(lease.signal.aborted).toBe(false)
  expect((await locks.inspect('a')).holders[0].remainingMs).toBeGreaterThan(50_000)

  await locks.forceRelease('a')
  await expect(lease.extend(60_000)).rejects.toThrow(LeaseLostError)
  expect(await locks.inspect('a')).toMatchObject({ mode: 'free' })
})
