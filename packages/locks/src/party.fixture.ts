import { once } from 'node:events'
import { createLocks, createWorkerLeases, openRedis } from './internal.ts'

const [role = '', redis = '', namespace, leaseText] = process.argv.slice(2)
const leaseMs = Number(leaseText)
const locks = createLocks({ redis, namespace, leaseMs })
const link = openRedis(redis)
const say = (message: unknown) => process.send?.(message)

const roles: Record<string, () => Promise<void>> = {
  async holder() {
    await using lease = await locks.acquire('a')
    // Listen first: the freeze can come at any point after the message.
    const lost = once(lease.signal, 'abort')
    say(lease.fence)
    await lost
    say(lease.signal.reason.name)
  },

  async worker() {
    say((await createWorkerLeases({ link, namespace, leaseMs }).take(['a'])).granted)
    await once(process, 'message')
  },

  async waiters() {
    await Promise.all(Array.from({ length: 5 }, () => locks.acquire('a')))
  },

  // A read and a write in two steps, which lose updates unless the lock excludes.
  async counter() {
    say('ready')
    await once(process, 'message')
    const increment = (index: number) =>
      locks.withLock([['a', 'b'], ['b', 'a'], ['a']][index % 3] ?? [], async ({ fence }) => {
        const count = Number(await link.run((client) => client.get(`{${namespace}}:count`)))
        await link.client.set(`{${namespace}}:count`, count + 1)
        await link.client.rpush(`{${namespace}}:fences`, fence)
      })
    await Promise.all(Array.from({ length: 100 }, (_, index) => increment(index)))
  },

  async untidy() {
    await locks.acquire('a')
    locks.acquire('a', { waitMs: 600_000 }).catch(() => {})
    await locks.tryAcquire('a', { waitMs: 50 })
  },
}

await roles[role]?.()
await locks.close()
await link.close()
process.disconnect()
