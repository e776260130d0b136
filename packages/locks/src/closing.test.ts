import { EventEmitter, once } from 'node:events'
import { expect, test } from 'vitest'
import { LeaseLostError, LocksClosedError } from './index.ts'
import { elapsedMs, testbed, waitForLoss } from './testbed.fixture.ts'

test('closing aborts running work, and keeps its key until it has ended', async () => {
  const { client, leftovers } = testbed()
  const [locks, rival] = [client(), client()]
  const events = new EventEmitter()
  const working = locks.withLock('a', async (lease) => {
    events.emit('inside')
    await waitForLoss(lease)
    events.emit('tried', await rival.tryAcquire('a', { waitMs: 200 }))
  })
  const outcome = working.catch((error) => error)
  await once(events, 'inside')
  const waiting = locks.acquire('a').catch((error) => error)
  const closing = locks.close()
  expect(await once(events, 'tried')).toEqual([null])
  expect(await elapsedMs(closing)).toBeLessThan(5_000)
  expect(await waiting).toBeInstanceOf(LocksClosedError)
  expect(await outcome).toBeInstanceOf(LeaseLostError)
  expect(await leftovers()).toEqual([])
})

test('closing waits no longer than leaseMs for work that never ends', async () => {
  const { client, leftovers } = testbed()
  const locks = client({ leaseMs: 500 })
  const events = new EventEmitter()
  void locks.withLock('a', async (lease) => {
    await lease.extend(60_000)
    events.emit('inside')
    await once(events, 'never')
  })
  await once(events, 'inside')
  expect(await elapsedMs(locks.close())).toSatisfy((ms) => ms > 400 && ms < 2_000)
  expect(await leftovers()).toEqual([])
})

test('closing does not wait for the calls that it runs inside', async () => {
  const { client, leftovers } = testbed()
  const locks = client({ leaseMs: 20_000 })
  const closeInside = (key) =>
    locks.withLock(key, () => locks.withLock(key, () => locks.close())).catch(String)
  await locks.inspect('connected')
  expect(await elapsedMs(Promise.all([closeInside('a'), closeInside('b')]))).toBeLessThan(5_000)
  expect(await leftovers()).toEqual([])
})
