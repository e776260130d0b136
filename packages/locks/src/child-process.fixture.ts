// Tests run this program as a separate process, in the role that its first argument names.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLocks, createWorkerLeases, openRedis } from './internal.ts'

const [role = '', redis = '', namespace, leaseText] = process.argv.slice(2)
const leaseMs = Number(leaseText)
const locks = createLocks({ redis, namespace, leaseMs })
const link = openRedis(redis)
const send = (message: unknown) => process.send?.(message)

const roles: Record<string, () => Promise<void>> = {
  async remoteClient() {
    const leases = []
    const calls = {
      async acquire(keys, options) {
        const lease = await locks.acquire(keys, options)
        return { index: leases.push(lease) - 1, fence: lease.fence }
      },
      release: (index) => leases[index].release(),
      loss: async (index) => leases[index].signal.reason?.name,
    }
    process.on('message', ({ id, name, args }) => {
      calls[name](...args).then(
        (value) => send({ id, value }),
        (error) => send({ id, error: String(error) }),
      )
    })
    await locks.inspect('connected')
    send('ready')
    await once(process, 'disconnect')
  },

  async aborter() {
    const round = async (index: number) => {
      const abort = new AbortController()
      const acquiring = locks.acquire(`k${index % 50}`, { signal: abort.signal })
      if (index % 2) await sleep(index % 5)
      abort.abort('enough')
      const lease = await acquiring.catch((reason) => assert.equal(reason, 'enough'))
      await lease?.release()
      const renewed = await locks.acquire(`r${index}`, { leaseMs: 300 })
      await sleep(98 + (index % 5))
      await renewed.release()
    }
    await locks.inspect('connected')
    await Promise.all(Array.from({ length: 500 }, (_, index) => round(index)))
    send('done')
    await once(process, 'message')
  },

  async holder() {
    await using lease = await locks.acquire('a')
    // Listen first, because the test may freeze this process at any point after the message.
    const lost = once(lease.signal, 'abort')
    send(lease.fence)
    await lost
    send(lease.signal.reason.name)
  },

  async worker() {
    const { lease } = await createWorkerLeases({ link, namespace, leaseMs }).takeFree([['a']])
    send(lease !== undefined)
    await once(process, 'message')
  },

  async waiters() {
    await Promise.all(Array.from({ length: 5 }, () => locks.acquire('a')))
  },

  // The read and the write are separate steps, so updates are lost unless the lock excludes others.
  async counter() {
    send('ready')
    await once(process, 'message')
    const increment = (index: number) =>
      locks.withLock(
        [['a', 'b'], ['b', 'a'], ['a'], ['a', 'a']][index % 4] ?? [],
        async ({ fence }) => {
          const count = Number(await link.run((client) => client.get(`{${namespace}}:count`)))
          await locks.withLock('a', () => link.client.set(`{${namespace}}:count`, count + 1))
          await link.client.rpush(`{${namespace}}:fences`, fence)
        },
      )
    await Promise.all(Array.from({ length: 100 }, (_, index) => increment(index)))
  },

  async closer() {
    await locks.acquire('a')
    locks.acquire('a', { waitMs: 600_000 }).catch(() => {})
    await locks.tryAcquire('a', { waitMs: 50 })
  },
}

await roles[role]?.()
await locks.close()
await link.close()
if (process.connected) process.disconnect()
