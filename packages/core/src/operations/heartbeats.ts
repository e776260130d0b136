import { redisPrefix } from '@inturn/locks'
import type { Stores } from '../stores/stores.ts'

export interface WorkerHeartbeat {
  /** The id distinguishes workers that run in the same process. */
  id: string
  host: string
  pid: number
  startedAt: string
  /** The version of each mutation that the worker knows. */
  mutations: Record<string, number>
}

export const heartbeatEveryMs = 1_000

/** A worker that sends no heartbeat for this long counts as gone. */
const heartbeatTtlMs = 4_000

// The workers are in a sorted set, scored by when each heartbeat expires. The scripts use Redis's
// clock, because hosts' clocks differ.
const removeExpiredScript = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)`

const heartbeatScript = `${removeExpiredScript}
redis.call('ZADD', KEYS[1], now + ${heartbeatTtlMs}, ARGV[1])
redis.call('PEXPIRE', KEYS[1], ${heartbeatTtlMs})`

const listScript = `${removeExpiredScript}
return redis.call('ZRANGE', KEYS[1], 0, -1)`

/** Tracks which workers are running. Only operators use this, and no job depends on it. */
export class Heartbeats {
  readonly #stores: Stores
  readonly #key: string

  constructor(stores: Stores) {
    this.#stores = stores
    this.#key = `${redisPrefix(stores.namespace)}:workers`
  }

  async send(worker: WorkerHeartbeat): Promise<void> {
    await this.#stores.link.run((client) =>
      client.eval(heartbeatScript, 1, this.#key, this.#encode(worker)),
    )
  }

  async remove(worker: WorkerHeartbeat): Promise<void> {
    await this.#stores.link.run((client) => client.zrem(this.#key, this.#encode(worker)))
  }

  /** Returns the workers of this database, with the longest running first. */
  async list(): Promise<WorkerHeartbeat[]> {
    return (await this.#read()).ours.sort((a, b) => a.startedAt.localeCompare(b.startedAt))
  }

  /** Returns the workers of other databases that use this namespace. */
  async listOnOtherDatabases(): Promise<WorkerHeartbeat[]> {
    const { ours, others } = await this.#read()
    // Just after a restart of Postgres, a worker is listed under both of its database's ids.
    return others.filter(({ id }) => !ours.some((worker) => worker.id === id))
  }

  async #read(): Promise<{ ours: WorkerHeartbeat[]; others: WorkerHeartbeat[] }> {
    const { link, databaseId } = this.#stores
    const [texts] = await Promise.all([
      link.run((client) => client.eval(listScript, 1, this.#key)),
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
