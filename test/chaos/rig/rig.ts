import { join } from 'node:path'
import { startPostgres } from '@inturn/servers'
import { startProxy } from '@inturn/test-support/proxy'
import { type Env, formatLogs, startService } from '@inturn/test-support/service'
import postgres from 'postgres'
import type { Random } from '../random.ts'
import { appModule, Member, type Role } from './member.ts'
import { Outside } from './outside.ts'
import { keepPruned } from './records.ts'
import { groupName, type RedisGroup, startRedisGroup } from './redis-group.ts'
import { type Cleanups, type Restartable, startRestartable } from './restartable.ts'

export const leaseMs = 1_000
export const maxBacklog = 16
export const adminToken = 'token-of-the-fault-suite'

const settings = {
  PORT: 0,
  INTURN_WORKER_PORT: 0,
  INTURN_ADMIN_TOKEN: adminToken,
  INTURN_MAX_BACKLOG: maxBacklog,
  INTURN_LEASE_MS: leaseMs,
  INTURN_CONCURRENCY: 6,
  INTURN_DRAIN_MS: 2_000,
}

/** Some ask Sentinel for the primary. The others have a URL that follows it, as in a cloud. */
const fleet: { name: string; role: Role; asksSentinel: boolean }[] = [
  { name: 'api-1', role: 'api', asksSentinel: true },
  { name: 'api-2', role: 'api', asksSentinel: false },
  { name: 'worker-1', role: 'worker', asksSentinel: true },
  { name: 'worker-2', role: 'worker', asksSentinel: false },
  { name: 'worker-3', role: 'worker', asksSentinel: false },
]

/** The APIs are yet to be upgraded. One worker is always new, or the new jobs might wait for good. */
function releaseOf(name: string, isRestart: boolean, random: Random): number {
  if (name === 'worker-1') return 2
  return name.startsWith('worker') && isRestart ? random.between(1, 2) : 1
}

/** Everything that a fault may strike. All of it is private to the run. */
export interface Rig {
  postgres: Restartable<never>
  redis: RedisGroup
  members: Member[]
  outside: Outside
  /** Goes round the proxies. */
  sql: postgres.Sql
  /** The outside writer has its own connection, since it may wait for a frozen worker's row lock. */
  writerSql: postgres.Sql
  /** Replaces the processes that faults have ended. */
  replenish(): Promise<void>
}

export interface RigOptions {
  folder: string
  cleanups: Cleanups
  signal: AbortSignal
  random: Random
  retentionMs: number | undefined
  onDeath(error: Error): void
}

export async function startRig(options: RigOptions): Promise<Rig> {
  const { folder, cleanups, signal, random, retentionMs, onDeath } = options
  const outside = new Outside(join(folder, 'outside'))
  const database = await startRestartable<never>(
    (port) => startPostgres({ directory: join(folder, 'postgres'), port }),
    cleanups,
  )
  const redis = await startRedisGroup(folder, cleanups, signal)
  function connectDirectly(): postgres.Sql {
    const sql = postgres(database.current.url, { max: 1, backoff: () => 0.1, onnotice: () => {} })
    cleanups.push(() => sql.end({ timeout: 0 }))
    return sql
  }
  const [sql, writerSql] = [connectDirectly(), connectDirectly()]

  const migration = startService(['migrate', appModule], {
    DATABASE_URL: database.current.url,
  })
  cleanups.push(migration.kill)
  const { code } = await migration.exited
  if (code !== 0) throw new Error(`\`inturn migrate\` failed:\n${formatLogs(migration.logs)}`)
  await keepPruned(sql)

  async function proxyTo(port: number) {
    const proxy = await startProxy(port)
    cleanups.push(proxy.close)
    return proxy
  }

  async function routeToRedis(asksSentinel: boolean) {
    if (!asksSentinel) {
      const proxy = await proxyTo(redis.primary().current.port)
      redis.onPromotion(proxy.retarget)
      return { proxies: [proxy], env: { REDIS_URL: `redis://127.0.0.1:${proxy.port}` } as Env }
    }
    const ports = redis.nodes.map((node) => node.current.port)
    const proxies = await Promise.all(ports.map(proxyTo))
    const natMap = Object.fromEntries(
      ports.map((port, index) => [`127.0.0.1:${port}`, loopback(proxies[index].port)]),
    )
    const sentinel = { name: groupName, sentinels: [loopback(redis.sentinelPort)], natMap }
    return { proxies, env: { CHAOS_SENTINEL: JSON.stringify(sentinel) } as Env }
  }

  const members: Member[] = []
  for (const { name, role, asksSentinel } of fleet) {
    const toPostgres = await proxyTo(database.current.port)
    const toRedis = await routeToRedis(asksSentinel)
    const url = Object.assign(new URL(database.current.url), { port: toPostgres.port })
    const releases = random.fork()
    let starts = 0
    const env = () => ({
      ...settings,
      ...toRedis.env,
      ...outside.env,
      ...(retentionMs && { INTURN_RETENTION_MS: retentionMs }),
      DATABASE_URL: url.href,
      CHAOS_RELEASE: releaseOf(name, starts++ > 0, releases),
    })
    const links = { postgres: [toPostgres], redis: toRedis.proxies }
    members.push(new Member({ name, role, env, folder, links, onDeath }))
  }
  cleanups.push(() => Promise.all(members.map((member) => member.end('SIGKILL'))))

  async function replenish(): Promise<void> {
    signal.throwIfAborted()
    await Promise.all(members.map((member) => member.startIfEnded()))
  }
  await replenish()
  return { postgres: database, redis, members, outside, sql, writerSql, replenish }
}

function loopback(port: number) {
  return { host: '127.0.0.1', port }
}
