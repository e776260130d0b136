import { redisPrefix } from '@inturn/locks'
import type { Stores } from '../stores/stores.ts'

export interface WorkerHeartbeat {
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
  readonly #stores: Stores
  readonly #key: string

  constructor(stores: Stores) {
    this.#stores = stores
    this.#key = `${redisPrefix(stores.namespace)}:workers`
  }

  async send(worker: WorkerHeartbeat): Promise<void> {
    await this.#stores.link.run((client) => client.eval(beat, 1, this.#key, this.#encode(worker)))
  }

  async leave(worker: WorkerHeartbeat): Promise<void> {
    await this.#stores.link.run((client) => client.zrem(this.#key, this.#encode(worker)))
  }

  /** The workers of this database. The longest running comes first. */
  async present(): Promise<WorkerHeartbeat[]> {
    return (await this.#read()).ours.sort((a, b) => a.startedAt.localeCompare(b.startedAt))
  }

  /** The workers of other databases that use this namespace. */
  async foreign(): Promise<WorkerHeartbeat[]> {
    const { ours, others } = await this.#read()
    // Just after a restart of Postgres, a worker is listed under both of its database's ids.
    return others.filter(({ id }) => !ours.some((worker) => worker.id === id))
  }

  async #read(): Promise<{ ours: WorkerHeartbeat[]; others: WorkerHeartbeat[] }> {
    const { link, databaseId } = this.#stores
    const [texts] = await Promise.all([
      link.run((client) => client.eval(read, 1, this.#key)),
      databaseId.refresh(),
    ])
    const [ours, others]: [WorkerHeartbeat[], WorkerHeartbeat[]] = [[], []]
    for (const text of texts as string[]) {
      const { database = databaseId.last, ...worker } = JSON.parse(text)
      ;(database === databaseId.last ? ours : others).push(worker)
    }
    return { ours, others }
  }

  #encode(worker: WorkerHeartbeat): string {
    return JSON.stringify({ ...worker, database: this.#stores.databaseId.last })
  }
}
