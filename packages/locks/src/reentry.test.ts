import { EventEmitter, once } from 'node:events'
import { expect, test } from 'vitest'
import { LeaseLostError, LockTimeoutError } from './index.ts'
import { eventually, testbed, waitForLoss } from './testbed.fixture.ts'

const noWait = { waitMs: 0 }

test('nested calls, parallel ones too, share the lease and leave it held', async () => {
  const locks = testbed().client()
  await locks.withLock('a', async (outer) => {
    const inner = () => locks.withLock('a', (lease) => lease.fence, noWait)
    expect(await Promise.all([inner(), inner()])).toEqual([outer.fence, outer.fence])
    await locks.withLock('a', (lease) => lease.release(), noWait)
    expect(await locks.tryAcquire('a')).toBeNull()
  })
  expect(await locks.tryAcquire('a')).not.toBeNull()
})

test('an unrelated task on the same client does not re-enter', async () => {
  const locks = testbed().client()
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

test('work left running after its call has ended must acquire the key again', async () => {
  const locks = testbed().client()
  const events = new EventEmitter()
  const { late } = await locks.withLock('a', () => ({
    late: once(events, 'go').then(() => locks.withLock('a', () => {}, noWait)),
  }))
  await locks.acquire('a')
  events.emit('go')
  await expect(late).rejects.toThrow(LockTimeoutError)
})

test('a nested call that outlives the outer one keeps the key until it ends', async () => {
  const locks = testbed().client()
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
  const { client, queued, leftovers } = testbed()
  const locks = client()
  const { rival } = await locks.withLock('a', async () => {
    const rival = client().withLock(['a', 'b'], () => {})
    await queued('b', 1)
    const keys = await locks.withLock(['a', 'b'], (lease) => lease.keys, { waitMs: 500 })
    expect(keys).toEqual(['a', 'b'])
    expect(await leftovers()).toContain('held:a')
    expect(await leftovers()).not.toContain('held:b')
    return { rival }
  })
  await rival
})

test('a nested call also passes a waiter that stands behind one who waits for the outer key', async () => {
  const { client, queued, leftovers } = testbed()
  const [locks, other] = [client(), client()]
  const { rivals } = await locks.withLock('a', async () => {
    const rivals = [other.withLock(['a', 'c'], () => {}), other.withLock(['c', 'b'], () => {})]
    await queued('b', 1)
    await locks.withLock(['b', 'd'], () => {}, { waitMs: 500 })
    return { rivals }
  })
  await Promise.all(rivals)
  expect(await leftovers()).toEqual([])
})

test.each([
  [['k'], ['leader']],
  [['k'], ['leader', 'x']],
  [['k', 'z'], ['leader']],
])(
  'a nested call goes after an earlier waiter for %j, while one waits for %j',
  async (keys, outer) => {
    const { client, queued } = testbed()
    const [locks, other] = [client(), client()]
    const order: string[] = []
    const { successor } = await locks.withLock('leader', async () => {
      const holder = await other.acquire('k')
      const successor = other.withLock(outer, () => {})
      const earlier = other.withLock(keys, () => order.push('earlier'))
      await queued('k', 1)
      const nested = locks.withLock('k', () => order.push('nested'))
      await queued('k', 2)
      await holder.release()
      await Promise.all([earlier, nested])
      return { successor }
    })
    await successor
    expect(order).toEqual(['earlier', 'nested'])
  },
)

test('loops under a long outer lock do not starve a worker', async () => {
  const { client, worker } = testbed()
  const locks = client()
  let isDone = false
  const loop = async () => {
    while (!isDone) await locks.withLock('k', () => locks.inspect('k'))
  }
  const leading = locks.withLock('leader', () => Promise.all([loop(), loop()]))
  await eventually(() => locks.inspect('k')).toMatchObject({ waiters: 1 })
  const lease = await worker().waitFor(['k'], 3_000, new AbortController().signal)
  isDone = true
  await lease?.release()
  await leading
  expect(lease).not.toBeNull()
})

test("withLock rejects with the work's own error, and frees the key", async () => {
  const locks = testbed().client()
  await expect(locks.withLock('a', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine')
  expect(await locks.tryAcquire('a')).not.toBeNull()
})

test('a lost lease cannot be re-entered, and its withLock rejects', async () => {
  const locks = testbed().client()
  let entered = false
  const working = locks.withLock(
    'a',
    async (lease) => {
      await waitForLoss(lease)
      await locks.withLock('a', () => (entered = true)).catch(() => {})
    },
    { leaseMs: 200, renew: false },
  )
  await expect(working).rejects.toThrow(LeaseLostError)
  expect(entered).toBe(false)
})
