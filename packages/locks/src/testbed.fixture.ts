import { fork } from 'node:child_process'
import { EventEmitter, on, once } from 'node:events'
import { freeClusterPort } from '@inturn/test-support/free-port'
import { startProxy } from '@inturn/test-support/proxy'
import { freshFolder, freshNamespace, startRedis, testRedisUrl } from '@inturn/test-support/stores'
import type { Redis } from 'ioredis'
import { expect, onTestFinished } from 'vitest'
import {
  createLocks,
  createRedis,
  createWorkerLeases,
  type Lease,
  type LocksOptions,
  openRedis,
} from './internal.ts'

const childProgram = new URL('./child-process.fixture.ts', import.meta.url)

export function eventually(read: () => unknown): ReturnType<typeof expect.poll<unknown>> {
  return expect.poll(read, { interval: 5, timeout: 8_000 })
}

export async function waitForLoss({ signal }: Lease): Promise<unknown> {
  if (!signal.aborted) await once(signal, 'abort')
  return signal.reason
}

export async function elapsedMs(work: Promise<unknown>): Promise<number> {
  const start = performance.now()
  await work
  return performance.now() - start
}

/** Starts a Redis that this test may flush, fill or stop. */
export async function ownRedis(
  options: { port?: number; password?: string; args?: string[] } = {},
) {
  const server = await startRedis({ directory: await freshFolder(), ...options })
  onTestFinished(() => server.stop())
  return server
}

/** Starts a Redis as the only node of a Cluster. It has no slots yet. */
export async function ownClusterNode() {
  const args = ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1']
  return await ownRedis({ args, port: await freeClusterPort() })
}

/** Gives a test its own namespace, and makes clients in it. All are closed when the test ends. */
export function testbed(url = testRedisUrl()) {
  const namespace = freshNamespace()
  const prefix = `{${namespace}}:locks:`
  const redis = createRedis(url) as Redis
  onTestFinished(() => redis.disconnect())

  /** Runs one of the roles in child-process.fixture.ts as a process. */
  function spawn(role: string, leaseMs = 10_000, redisUrl = url) {
    const child = fork(childProgram, [role, redisUrl, namespace, String(leaseMs)], {
      execArgv: ['--import', 'tsx'],
    })
    onTestFinished(() => void child.kill('SIGKILL'))
    const messages = on(child, 'message')
    return {
      child,
      kill: (signal: NodeJS.Signals) => child.kill(signal),
      start: () => child.send('start'),
      nextMessage: async (): Promise<unknown> => (await messages.next()).value[0],
      exitCode: new Promise((resolve) => child.once('exit', resolve)),
    }
  }

  return {
    namespace,
    prefix,
    redis,

    client(options: Partial<LocksOptions> = {}) {
      const locks = createLocks({ redis: url, namespace, ...options })
      onTestFinished(() => locks.close())
      return locks
    },

    worker({ leaseMs = 10_000, redis = url } = {}) {
      const link = openRedis(redis)
      const leases = createWorkerLeases({ link, namespace, leaseMs })
      onTestFinished(() => leases.close().then(link.close))
      const tryAcquire = async (keys: string[]) => {
        return (await leases.takeFree([keys])).lease ?? null
      }
      return { ...leases, tryAcquire }
    },

    async proxy() {
      const proxy = await startProxy(Number(new URL(url).port))
      onTestFinished(() => proxy.close())
      return { ...proxy, url: `redis://127.0.0.1:${proxy.port}` }
    },

    process: spawn,

    /** Starts a connected client in another process. Its errors arrive as text. */
    async remoteClient({ leaseMs = 10_000, redis = url } = {}) {
      const { child, nextMessage, kill } = spawn('remoteClient', leaseMs, redis)
      await nextMessage()
      const replies = new EventEmitter()
      child.on('message', ({ id, ...reply }) => replies.emit(id, reply))
      let count = 0
      async function ask(name: string, ...args: unknown[]) {
        const id = String(++count)
        child.send({ id, name, args })
        const [{ value, error }] = await once(replies, id)
        if (error) throw new Error(error)
        return value
      }
      async function acquire(keys: string | string[], options = {}) {
        const { index, fence } = await ask('acquire', keys, options)
        return { fence, release: () => ask('release', index), loss: () => ask('loss', index) }
      }
      return { acquire, kill }
    },

    queued: (key: string, count: number) =>
      eventually(() => redis.zcard(`${prefix}queue:${key}`)).toBe(count),

    subscriptions: async () => (await redis.pubsub('CHANNELS', `${prefix}*`)).length,

    /** Lists the namespace's Redis keys, apart from the fence counter, which always stays. */
    async leftovers() {
      const keys = await redis.keys(`{${namespace}}*`)
      return keys.map((key) => key.slice(prefix.length)).filter((key) => key !== 'fence')
    },
  }
}
