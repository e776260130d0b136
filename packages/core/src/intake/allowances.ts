// Keeps callers' allowances for `submitLimit` in Redis. An allowance is a sorted set with one entry
// for each job of the last `perMs`, timed by Redis's clock. Copies of a submit share an entry, so a
// hash beside the set counts each entry's holders. Both expire `perMs` after their last use.

import { redisPrefix } from '@inturn/locks'
import type { SubmitLimit } from '../definitions/options.ts'
import { deriveId } from '../jobs/identity.ts'
import type { Stores } from '../stores/stores.ts'

export interface Allowance extends SubmitLimit {
  /** The mutation whose limit this is. The app's limit has none. */
  mutation?: string
}

/** One submit's request for an entry in each of its allowances. */
export interface Charge {
  allowances: Allowance[]
  /** Copies of a submit have the same entry. */
  entry: string
  /** An older entry of this name belongs to an earlier job, and is not shared. */
  shareForMs: number
}

export interface Shortage {
  allowance: Allowance
  waitMs: number
}

/** A submit waits this long for Redis, and then goes ahead without being counted. */
const answerWithinMs = 500

// In both scripts, a limit's `set` is the index in KEYS of its sorted set, and its hash comes next.
// `take` returns nothing for a charge that fits, or else which limit it must wait for, and how long.
const take = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local answers = {}
for number, charge in ipairs(cjson.decode(ARGV[1])) do
  local answer, longest = {}, 0
  for index, limit in ipairs(charge.limits) do
    local set, holders = KEYS[limit.set], KEYS[limit.set + 1]
    local from = now - limit.perMs + 1
    -- Each charge deletes more old entries than it adds, but too few to block Redis.
    for _, old in ipairs(redis.call('ZRANGEBYSCORE', set, '-inf', from - 1, 'LIMIT', 0, 10)) do
      redis.call('ZREM', set, old)
      redis.call('HDEL', holders, old)
    end
    limit.takenAt = tonumber(redis.call('ZSCORE', set, charge.entry))
    limit.isShared = limit.takenAt and limit.takenAt >= math.max(from, now - charge.shareForMs)
    if not limit.isShared then
      local oldest = redis.call('ZRANGE', set, -limit.max, -limit.max, 'WITHSCORES')[2]
      local wait = oldest and math.min(oldest + limit.perMs - now, limit.perMs) or 0
      if wait > longest then answer, longest = { index - 1, wait }, wait end
    end
  end
  answers[number] = answer
  for _, limit in ipairs(longest == 0 and charge.limits or {}) do
    local set, holders = KEYS[limit.set], KEYS[limit.set + 1]
    if limit.isShared then
      redis.call('HINCRBY', holders, charge.entry, 1)
    else
      if limit.takenAt then
        redis.call('ZADD', set, limit.takenAt, string.format('%s:%.0f', charge.entry, limit.takenAt))
      end
      redis.call('ZADD', set, now, charge.entry)
      redis.call('HSET', holders, charge.entry, 1)
    end
    redis.call('PEXPIRE', set, limit.perMs)
    redis.call('PEXPIRE', holders, limit.perMs)
  end
end
return answers`

const refund = `
for _, charge in ipairs(cjson.decode(ARGV[1])) do
  for _, limit in ipairs(charge.limits) do
    if redis.call('HINCRBY', KEYS[limit.set + 1], charge.entry, -1) <= 0 then
      redis.call('HDEL', KEYS[limit.set + 1], charge.entry)
      redis.call('ZREM', KEYS[limit.set], charge.entry)
    end
  end
end`

const scripts = { inturnTakeAllowance: take, inturnRefundAllowance: refund }
type ScriptName = keyof typeof scripts
type Scripts = Record<ScriptName, (keyCount: number, ...args: string[]) => Promise<unknown>>

/** No method throws. While Redis fails or is silent, every charge fits. */
export class Allowances {
  readonly #stores: Stores
  #overdueCalls = 0

  constructor(stores: Stores) {
    this.#stores = stores
    for (const [name, lua] of Object.entries(scripts))
      stores.link.client.defineCommand(name, { lua })
  }

  /** Takes the charges in order, each from all of its allowances or from none. */
  async take(callerId: string, charges: readonly Charge[]): Promise<(Shortage | undefined)[]> {
    const reply = await this.#run('inturnTakeAllowance', callerId, charges)
    return charges.map(({ allowances }, number) => {
      const [index, waitMs = 0] = (reply as number[][] | undefined)?.[number] ?? []
      return index === undefined ? undefined : { allowance: allowances[index] as Allowance, waitMs }
    })
  }

  /** Gives back charges that created no job. An entry goes when its last holder has done so. */
  async refund(callerId: string, charges: readonly Charge[]): Promise<void> {
    await this.#run('inturnRefundAllowance', callerId, charges)
  }

  async #run(script: ScriptName, callerId: string, charges: readonly Charge[]): Promise<unknown> {
    if (charges.length === 0 || this.#overdueCalls > 0) return undefined
    const { link, namespace, redisOutage } = this.#stores
    const keys: string[] = []
    const sets = new Map<string, number>()
    function setOf({ mutation = '' }: Allowance): number {
      if (!sets.has(mutation)) {
        // The caller's id is hashed, so that it can neither shape the key nor make it long.
        const key = `${redisPrefix(namespace)}:submits:${deriveId(callerId, mutation)}`
        sets.set(mutation, keys.length + 1)
        keys.push(key, `${key}:holders`)
      }
      return sets.get(mutation) as number
    }
    const json = JSON.stringify(
      charges.map(({ allowances, entry, shareForMs }) => ({
        entry,
        shareForMs,
        limits: allowances.map((it) => ({ set: setOf(it), max: it.max, perMs: it.perMs })),
      })),
    )
    const reply = link
      .run((client) => (client as unknown as Scripts)[script](keys.length, ...keys, json))
      .catch((error: unknown) => redisOutage.recordFailure(error))
    return await this.#unlessOverdue(reply)
  }

  #unlessOverdue(reply: Promise<unknown>): Promise<unknown> {
    return new Promise((resolve) => {
      const giveUp = (): void => {
        this.#overdueCalls++
        void reply.then(() => this.#overdueCalls--)
        resolve(undefined)
      }
      // After a blocked event loop, timers run before sockets are read. Let the reply in first.
      const timer = setTimeout(() => setImmediate(giveUp), answerWithinMs)
      void reply.then((value) => {
        clearTimeout(timer)
        resolve(value)
      })
    })
  }
}

/** Ages every allowance as if this time had passed. It scans Redis, so it is only for tests. */
export async function advanceAllowances({ link, namespace }: Stores, ms: number): Promise<void> {
  const pattern = `${redisPrefix(namespace)}:submits:*`
  // A scan may return a key twice.
  const sets = new Set<string>()
  let cursor = '0'
  do {
    const [next, keys] = await link.run((client) =>
      client.scan(cursor, 'MATCH', pattern, 'COUNT', 5_000),
    )
    for (const key of keys) if (!key.endsWith(':holders')) sets.add(key)
    cursor = next
  } while (cursor !== '0')
  for (const set of sets) {
    const entries = await link.run((client) => client.zrangebyscore(set, '-inf', '+inf'))
    await link.run((client) =>
      Promise.all(entries.map((it) => client.zincrby(set, -Math.ceil(ms), it))),
    )
  }
}
