import { EventEmitter, once } from 'node:events'
import { expect, test } from 'vitest'
import { LeaseLostError, LockTimeoutError } from './index.ts'
import { lossOf, scene } from './scene.fixture.ts'

const noWait = { waitMs: 0 }

test('nested calls, parallel ones too, share the lease and leave it held', async () => {
  const locks = scene().client()
  await locks.withLock('a', async (outer) => {
    const inner = () => locks.withLock('a', (lease) => lease.fence, noWait)
    expect(await Promise.all([inner(), inner()])).toEqual([outer.fence, outer.fence])
    await locks.withLock('a', (lease) => lease.release(), noWait)
    expect(await locks.tryAcquire('a')).toBeNull()
  })
  expect(await locks.tryAcquire('a')).not.toBeNull()
})

test('an unrelated task on the same client does not re-enter', async () => {
  const locks = scene().client()
  const events = new EventEmitter()
  const holding = locks.withLock('a', () => {
    events.emit('inside')
    return once(events, 'finish')
  })
  await once(events, 'inside')
  await expect(locks.withLock('a', () => {}, noWait)).rejects.toThrow(LockTimeoutError)
  events.emit('finish')
  await holding
})

test('work left running after its call has ended must take the key anew', async () => {
  const locks = scene().client()
  const events = new EventEmitter()
  const { late } = await locks.withLock('a', () => ({
    late: once(events, 'go').then(() => locks.withLock('a', () => {}, noWait)),
  }))
  await locks.acquire('a')
  events.emit('go')
  await expect(late).rejects.toThrow(LockTimeoutError)
})

test('a nested call that outlives the outer one keeps the key until it ends', async () => {
  const locks = scene().client()
  const events = new EventEmitter()
  const { inner } = await locks.withLock('a', () => ({
    inner: locks.withLock('a', () => once(events, 'finish')),
  }))
  expect(await locks.tryAcquire('a')).toBeNull()
  events.emit('finish')
  await inner
  expect(await locks.tryAcquire('a')).not.toBeNull()
})

test('a nested call takes its further keys ahead of those who wait for the outer one', async () => {
  const { client, queued, leftovers } = scene()
  const locks = client()
  const { rival } = await locks.withLock('a', async () => {
    const rival = client().withLock(['a', 'b'], () => {})
    await queued('b', 1)
    const keys = await locks.withLock(['a', 'b'], (lease) => lease.keys, { waitMs: 500 })
    expect(keys).toEqual(['b'])
    expect(await leftovers()).toContain('held:a')
    expect(await leftovers()).not.toContain('held:b')
    return { rival }
  })
  await rival
})

test("the work's own error comes out, and the key is freed", async () => {
  const locks = scene().client()
  await expect(locks.withLock('a', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine')
  expect(await locks.tryAcquire('a')).not.toBeNull()
})

test('a lost lease cannot be re-entered, and its work does not pass for a success', async () => {
  const locks = scene().client()
  let entered = false
  const working = locks.withLock(
    'a',
    async (lease) => {
      await lossOf(lease)
      await locks.withLock('a', () => (entered = true)).catch(() => {})
    },
    { leaseMs: 200, renew: false },
  )
  await expect(working).rejects.toThrow(LeaseLostError)
  expect(entered).toBe(false)
})
