import { once } from 'node:events'
import {
  createRedis,
  dropRedis,
  type RedisLink,
  RedisUnreachableError,
  redisPrefix,
} from '@inturn/locks'

/** Why jobs cannot run on a Redis that answers. */
export interface RedisProblem {
  problem: string
  /** False if it may pass by itself, as a full memory does. */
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

// It returns the first command that fails and its error, or nothing.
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

/** Finds out whether Redis lets inturn do what running a job takes. */
export class RedisCheck {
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
      await link.run((client) => client.evalsha('0'.repeat(40), 1, key)).catch(allow(/^NOSCRIPT/))
      command = 'BZPOPMIN'
      // A timeout that is no number is refused after the permission is checked, so this never blocks.
      await link.run((client) => client.bzpopmin(key, 'none')).catch(allow(/timeout is not/))
      command = 'SUBSCRIBE'
      if (!this.#maySubscribe) await this.#subscribe()
      return undefined
    } catch (error) {
      if (Object(error).name !== 'ReplyError') throw error
      return this.#explain(command, (error as Error).message)
    }
  }

  /** Returns the eviction policy if it may drop inturn's keys, and Redis tells it. */
  async findEvictionPolicy(): Promise<string | undefined> {
    const info = await this.#link.run((client) => client.info('memory')).catch(() => '')
    const policy = /^maxmemory_policy:(\S+)/m.exec(info)?.[1]
    return policy === 'noeviction' ? undefined : policy
  }

  /** It takes a connection of its own, so it is tried only until it has worked. */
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
      dropRedis(client)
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
    const lack = /channel/i.test(reply)
      ? `use the channels ${channels}`
      : /\bkeys?\b/i.test(reply)
        ? `use the keys ${keys}`
        : `run ${command}`
    return misconfigured(
      `The Redis user may not ${lack}. Give it the ACL rules ${keys} ${channels} +@all -@dangerous +info.`,
    )
  }
}

function allow(expected: RegExp): (error: Error) => void {
  return (error) => {
    if (!expected.test(error.message)) throw error
  }
}
