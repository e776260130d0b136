// The readiness check. A store can answer a ping and still refuse jobs, for example because of a
// missing permission or a full disk. So the check tries what a job would do on each store.

import { once } from 'node:events'
import {
  describeError,
  dryRunJob,
  isDiskFull,
  isUnreachable,
  type Pool,
  serverError,
} from '@inturn/db'
import {
  createRedis,
  disconnectRedis,
  type RedisLink,
  RedisUnreachableError,
  redisPrefix,
} from '@inturn/locks'
import type { Logger } from '../telemetry/log.ts'
import type { OutageLog } from './outage-log.ts'

/** A store's member is true if the store answers and allows everything that a job needs. */
export interface Health {
  postgres: boolean
  redis: boolean
  /**
   * The problems of stores that answer but would not let a job run. It is absent if there are none.
   */
  problems?: string[]
}

interface ReadinessOptions {
  pool: Pool
  link: RedisLink
  namespace: string | undefined
  logger: Logger
  postgresOutage: OutageLog
}

export interface StoreHealth {
  works: boolean
  /** This is set if the store answers but would not let a job run. */
  problem?: string
  /** True if the problem will last until someone changes a setting. */
  isMisconfigured?: boolean
}

export function healthOf(postgres: StoreHealth, redis: StoreHealth): Health {
  const problems = [postgres.problem, redis.problem].filter((it) => it !== undefined)
  return { postgres: postgres.works, redis: redis.works, ...(problems.length > 0 && { problems }) }
}

/**
 * The disk counts as full for this long after a failed write, because the check's small write may
 * still fit into a page.
 */
const diskFullForMs = 5_000
const diskIsFull = "Postgres's disk is full."

/** Checks both stores, and logs each problem once. */
export class ReadinessCheck {
  readonly #options: ReadinessOptions
  readonly #redis: RedisCheck
  #hasReadPolicy = false

  constructor(options: ReadinessOptions) {
    this.#options = options
    this.#redis = new RedisCheck(options.link, options.namespace)
  }

  /** Overlapping calls share one check. Neither function rejects. */
  readonly postgres: () => Promise<StoreHealth> = this.#singleFlight(() => this.#checkPostgres())
  readonly redis: () => Promise<StoreHealth> = this.#singleFlight(() => this.#checkRedis())

  #singleFlight(check: () => Promise<StoreHealth>): () => Promise<StoreHealth> {
    let inFlight: Promise<StoreHealth> | undefined
    let logged: string | undefined
    const run = async (): Promise<StoreHealth> => {
      const health = await check()
      const { works, problem } = health
      if (problem && problem !== logged) this.#options.logger.error({ problem }, 'Jobs cannot run')
      if (works || problem) logged = problem
      inFlight = undefined
      return health
    }
    return () => {
      inFlight ??= run()
      return inFlight
    }
  }

  async #checkPostgres(): Promise<StoreHealth> {
    const { pool, postgresOutage } = this.#options
    try {
      await dryRunJob(pool)
      const isFull = isDiskFull(postgresOutage.lastError(diskFullForMs))
      return isFull ? { works: false, problem: diskIsFull } : { works: true }
    } catch (error) {
      if (isDiskFull(error)) return { works: false, problem: diskIsFull }
      const cause = serverError(error)
      // Problems are public, so they omit connection errors, which name hosts and users.
      if (!cause || (isUnreachable(error) && cause.code !== '25006')) return { works: false }
      return { works: false, problem: `Postgres refuses a job: ${describeError(error)}.` }
    }
  }

  async #checkRedis(): Promise<StoreHealth> {
    try {
      const found = await this.#redis.findProblem()
      if (!this.#hasReadPolicy) await this.#warnOfEviction()
      return found ? { works: false, ...found } : { works: true }
    } catch {
      return { works: false }
    }
  }

  async #warnOfEviction(): Promise<void> {
    this.#hasReadPolicy = true
    const policy = await this.#redis.findEvictionPolicy()
    if (!policy) return
    this.#options.logger.warn(
      { policy },
      'Redis may evict leases and turns, which stalls keys and frees direct locks. Set maxmemory-policy to noeviction',
    )
  }
}

/** The reason why jobs cannot run on a Redis that is reachable. */
interface RedisProblem {
  problem: string
  /** False if the problem may go away by itself, as a lack of memory can. */
  isMisconfigured: boolean
}

/**
 * The commands that the leases and BullMQ use in scripts. `k` and `other` stand for two keys.
 * The first write is a SET, since a full Redis refuses a script only if that would add something.
 */
const scriptCommands: readonly string[] = [
  'TIME',
  ...['SET k 1', 'INCR k', 'GET k', 'MGET k', 'EXISTS k', 'TYPE k', 'PEXPIRE k 9000', 'PTTL k'],
  ...['RENAME k other', 'DEL other'],
  ...['HSET k a 1', 'HMSET k b 1', 'HSETNX k c 1', 'HINCRBY k a 1', 'HGET k a', 'HMGET k a'],
  ...['HGETALL k', 'HEXISTS k a', 'HDEL k a b c'],
  ...['LPUSH k a', 'RPUSH k b', 'LLEN k', 'LINDEX k 0', 'LRANGE k 0 0', 'LREM k 1 a'],
  ...['RPOPLPUSH k other', 'RPOP other'],
  ...['SADD k a', 'SCARD k', 'SMEMBERS k', 'SREM k a'],
  ...['XADD k * a 1', 'XTRIM k MAXLEN 0', 'DEL k'],
  ...['ZADD k 1 a', 'ZCARD k', 'ZSCORE k a', 'ZRANGE k 0 0', 'ZREVRANGE k 0 0'],
  ...['ZRANGEBYSCORE k 0 0', 'ZREMRANGEBYSCORE k 0 0', 'ZREMRANGEBYRANK k 1 1', 'ZREM k b'],
  'ZPOPMIN k',
]

const subscribeWithinMs = 2_000

// This script returns the first command that fails, with its error, or nothing.
const tryCommands = `
local keys = {k = KEYS[1], other = KEYS[2]}
local function try(command)
  local reply = redis.pcall(unpack(command))
  return type(reply) == 'table' and reply.err and {command[1], reply.err}
end
local failure
for _, text in ipairs(ARGV) do
  local command = {}
  for word in string.gmatch(text, '%S+') do command[#command + 1] = keys[word] or word end
  failure = failure or try(command)
end
return failure`

/** Checks that Redis allows every command that running a job needs. */
class RedisCheck {
  readonly #link: RedisLink
  readonly #prefix: string
  readonly #channel: string
  #maySubscribe = false

  constructor(link: RedisLink, namespace: string | undefined) {
    this.#link = link
    this.#prefix = redisPrefix(namespace)
    this.#channel = `${this.#prefix}:ended`
  }

  /** Throws RedisUnreachableError if Redis does not answer. */
  async findProblem(): Promise<RedisProblem | undefined> {
    const link = this.#link
    const [key, other] = [`${this.#prefix}:check`, `${this.#prefix}:check:other`]
    const calls = [...scriptCommands, `PUBLISH ${this.#channel} []`]
    let command = 'EVAL'
    try {
      const failure = await link.run((client) => client.eval(tryCommands, 2, key, other, ...calls))
      if (Array.isArray(failure)) return this.#explain(failure[0], failure[1])
      command = 'EVALSHA'
      await link
        .run((client) => client.evalsha('0'.repeat(40), 1, key))
        .catch(ignoreError(/^NOSCRIPT/))
      command = 'BZPOPMIN'
      // Redis checks the permission before it refuses the invalid timeout, so this never blocks.
      await link.run((client) => client.bzpopmin(key, 'none')).catch(ignoreError(/timeout is not/))
      command = 'SUBSCRIBE'
      if (!this.#maySubscribe) await this.#subscribe()
      return undefined
    } catch (error) {
      if (Object(error).name !== 'ReplyError') throw error
      return this.#explain(command, (error as Error).message)
    }
  }

  /**
   * Returns the eviction policy if it may drop inturn's keys. Returns undefined if it is safe or
   * Redis does not reveal it.
   */
  async findEvictionPolicy(): Promise<string | undefined> {
    const info = await this.#link.run((client) => client.info('memory')).catch(() => '')
    const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1]
    return policy === 'noeviction' ? undefined : policy
  }

  /** Subscribing needs a separate connection, so it is checked only until it has succeeded once. */
  async #subscribe(): Promise<void> {
    const client = createRedis(this.#link.source)
    try {
      if (client.status === 'wait') client.connect().catch(() => {})
      await once(client, 'ready', { signal: AbortSignal.timeout(subscribeWithinMs) })
      await client.subscribe(this.#channel)
      this.#maySubscribe = true
    } catch (error) {
      if (Object(error).name === 'ReplyError') throw error
    } finally {
      disconnectRedis(client)
    }
  }

  #explain(command: string, reply: string): RedisProblem {
    const misconfigured = (problem: string): RedisProblem => ({ problem, isMisconfigured: true })
    if (/^(MOVED|ASK) /.test(reply)) {
      return misconfigured(
        'This Redis is a node of a Cluster. Export `connections.redis` with an ioredis Cluster, in place of REDIS_URL.',
      )
    }
    if (!/NOPERM|permission|user executing the script|unknown (Redis )?command/i.test(reply)) {
      if (/READONLY/.test(reply)) throw new RedisUnreachableError('it is a replica')
      return { problem: `Redis refuses ${command}: ${reply}`, isMisconfigured: false }
    }
    const [keys, channels] = [`~${this.#prefix}:*`, `&${this.#prefix}:*`]
    const missingRight = /channel/i.test(reply)
      ? `use the channels ${channels}`
      : /\bkeys?\b/i.test(reply)
        ? `use the keys ${keys}`
        : `run ${command}`
    return misconfigured(
      `The Redis user may not ${missingRight}. Give it the ACL rules ${keys} ${channels} +@all -@dangerous +info.`,
    )
  }
}

function ignoreError(expected: RegExp): (error: Error) => void {
  return (error) => {
    if (!expected.test(error.message)) throw error
  }
}
