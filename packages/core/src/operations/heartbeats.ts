import { type RedisLink, redisPrefix } from '#locks'

export interface PresentWorker {
  /** Tells apart the workers of one process. */
  id: string
  host: string
  pid: number
  startedAt: string
  /** The version of each mutation that it knows. */
  mutations: Record<string, number>
}

export const heartbeatEveryMs = 1_000

/** A worker that is silent for this long counts as gone. */
const presentForMs = 4_000

// A sorted set of workers, scored by when each lapses. Redis's clock decides, since hosts disagree.
const dropLapsed = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)`

const beat = `${dropLapsed}
redis.call('ZADD', KEYS[1], now + ${presentForMs}, ARGV[1])
redis.call('PEXPIRE', KEYS[1], ${presentForMs})`

const read = `${dropLapsed}
return redis.call('ZRANGE', KEYS[1], 0, -1)`

/** Which workers run. It is for operators only: no job's fate depends on it. */
export class Heartbeats {
  readonly #link: RedisLink
  readonly #key: string

  constructor(link: RedisLink, namespace: string | undefined) {
    this.#link = link
    this.#key = `${redisPrefix(namespace)}:workers`
  }

  async send(worker: PresentWorker): Promise<void> {
    await this.#link.run((client) => client.eval(beat, 1, this.#key, JSON.stringify(worker)))
  }

  async leave(worker: PresentWorker): Promise<void> {
    await this.#link.run((client) => client.zrem(this.#key, JSON.stringify(worker)))
  }

  /** The longest running comes first. */
  async present(): Promise<PresentWorker[]> {
    const workers = (await this.#link.run((client) => client.eval(read, 1, this.#key))) as string[]
    return workers
      .map((text): PresentWorker => JSON.parse(text))
      .sort((a, b) => a.startedAt.localeCompare(b.startedAt))
  }
}
