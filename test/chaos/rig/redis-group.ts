import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { findProgram, launchServer, redisProgram, startRedis } from '@inturn/servers'
import { freePort } from '@inturn/test-support/free-port'
import { Redis } from 'ioredis'
import { type Cleanups, type Restartable, startRestartable } from './restartable.ts'

export const groupName = 'chaos'
/** Longer than any fault, so that only the failover faults cause a failover. */
const patientMs = 60_000
const hastyMs = 300
const pollMs = 100

export interface RedisNode extends Restartable<{ replicaOf: number }> {
  admin: Redis
}

export type RedisGroup = Awaited<ReturnType<typeof startRedisGroup>>

/** A primary, its replica, and a Sentinel that watches them. */
export async function startRedisGroup(folder: string, cleanups: Cleanups, signal: AbortSignal) {
  function connect(port: number): Redis {
    const options = { retryStrategy: () => pollMs, maxRetriesPerRequest: null }
    const client = new Redis(port, '127.0.0.1', options).on('error', () => {})
    cleanups.push(() => client.disconnect())
    return client
  }

  async function startNode(name: string): Promise<RedisNode> {
    const node = await startRestartable<{ replicaOf: number }>((port, options) => {
      const args = ['--repl-diskless-sync-delay', '0']
      if (options) args.push('--replicaof', '127.0.0.1', String(options.replicaOf))
      return startRedis({ directory: join(folder, name), port, args })
    }, cleanups)
    return Object.assign(node, { admin: connect(node.current.port) })
  }

  // Redis announces neither a finished sync nor a replica that is fit to take over.
  async function until(isSo: () => Promise<boolean>): Promise<void> {
    while (!(await isSo())) await sleep(pollMs, null, { signal })
  }

  const nodes = [await startNode('redis-1'), await startNode('redis-2')]
  let [primary, replica] = nodes
  const inSync = () =>
    until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'))
  await replica.admin.replicaof('127.0.0.1', primary.current.port)
  await inSync()

  const sentinelPort = await startSentinel(join(folder, 'sentinel'), primary.current.port, cleanups)
  const sentinel = connect(sentinelPort)
  const ask = (command: string, ...args: (string | number)[]) =>
    sentinel.call('sentinel', command, groupName, ...args)
  const followers: ((port: number) => void)[] = []

  async function followSentinel(): Promise<void> {
    await until(async () => {
      const [, port] = (await ask('get-master-addr-by-name')) as string[]
      return Number(port) === replica.current.port
    })
    ;[primary, replica] = [replica, primary]
    for (const follow of followers) follow(primary.current.port)
  }

  return {
    nodes,
    sentinelPort,
    primary: () => primary,
    onPromotion: (follow: (port: number) => void) => void followers.push(follow),

    /** Kills the primary, and waits for Sentinel to notice and promote the replica. */
    async failOver(): Promise<void> {
      await inSync()
      await primary.current.kill()
      await ask('set', 'down-after-milliseconds', hastyMs)
      await followSentinel()
      await ask('set', 'down-after-milliseconds', patientMs)
      await replica.startAgain({ replicaOf: primary.current.port })
    },

    /** Promotes the replica while the primary lives. Until `demote` is called, both grant leases. */
    async split() {
      await inSync()
      await until(async () => (await ask('failover').catch(String)) === 'OK')
      await followSentinel()
      return async function demote(): Promise<void> {
        await replica.admin.replicaof('127.0.0.1', primary.current.port)
        // As Sentinel would, some seconds later.
        await replica.admin.call('client', 'kill', 'type', 'normal')
        await replica.admin.call('client', 'kill', 'type', 'pubsub')
      }
    },
  }
}

async function startSentinel(directory: string, primaryPort: number, cleanups: Cleanups) {
  const port = await freePort()
  const config = join(directory, 'sentinel.conf')
  const lines = [
    'bind 127.0.0.1',
    `port ${port}`,
    `sentinel monitor ${groupName} 127.0.0.1 ${primaryPort} 1`,
    `sentinel down-after-milliseconds ${groupName} ${patientMs}`,
    `sentinel failover-timeout ${groupName} 2000`,
  ]
  await mkdir(directory)
  await writeFile(config, `${lines.join('\n')}\n`)
  const server = await launchServer({
    title: 'Sentinel',
    executable: await findProgram(redisProgram),
    args: [config, '--sentinel'],
    directory,
    readyLine: /\+monitor/,
  })
  cleanups.push(server.stop)
  return port
}
