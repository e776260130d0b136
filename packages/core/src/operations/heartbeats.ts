import { setTimeout as sleep } from 'node:timers/promises'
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
  /** A worker of release 0.1.0 reports neither its slots nor its activity. */
  slots?: number
}

/** The first job of a batch that a worker is running. */
export interface RunningJob {
  id: string
  mutation: string
  /** The job's first key. */
  key: string
  /** The number of jobs that share the transaction, including this one. */
  batchSize: number
  runningMs: number
}

/** What a worker was doing at its last heartbeat. */
export interface WorkerActivity {
  /** Effects have slots of their own, which this leaves out. */
  slotsInUse: number
  /** The number of batches that are running, including effects. */
  runningCount: number
  /** Those that have run longest. */
  running: RunningJob[]
}

const idle: WorkerActivity = { slotsInUse: 0, runningCount: 0, running: [] }

export const heartbeatEveryMs = 1_000

/** A worker that sends no heartbeat for this long counts as gone. */
const heartbeatTtlMs = 4_000
/** A worker reads Redis's clock this often, and uses its own clock to tell the time in between. */
const clockReadEveryMs = 30_000
/** Workers are listed without the database's id after this long, or Redis would seem to be down. */
const databaseIdTimeoutMs = 750

// The workers are in a sorted set, scored by when each heartbeat expires. The scripts use Redis's
// clock, because hosts' clocks differ. A member never changes, so a worker's activity is in a key of
// its own, which exists only while the worker is busy.
const removeExpiredScript = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)`

const heartbeatScript = `${removeExpiredScript}
redis.call('ZADD', KEYS[1], now + ${heartbeatTtlMs}, ARGV[1])
redis.call('PEXPIRE', KEYS[1], ${heartbeatTtlMs})
return now`

const listScript = `${removeExpiredScript}
return redis.call('ZRANGE', KEYS[1], 0, -1)`

/** Tracks which workers are running. No job depends on this. */
export class Heartbeats {
  readonly #stores: Stores
  readonly #key: string
  #clock: { redisMs: number; readAt: number } | undefined
  #wasBusy = false
  #hasLeft = false

  constructor(stores: Stores) {
    this.#stores = stores
    this.#key = `${redisPrefix(stores.namespace)}:workers`
  }

  async send(worker: WorkerHeartbeat, activity: WorkerActivity): Promise<void> {
    await Promise.all([this.#register(this.#encode(worker)), this.#report(worker, activity)])
  }

  /** Returns the activity of each worker, in the same order. */
  async readActivities(workers: readonly WorkerHeartbeat[]): Promise<WorkerActivity[]> {
    if (workers.length === 0) return []
    const keys = workers.map((worker) => this.#activityKey(worker))
    const texts = await this.#stores.link.run((client) => client.mget(keys))
    return texts.map((text) => (text === null ? idle : JSON.parse(text)))
  }

  async remove(worker: WorkerHeartbeat): Promise<void> {
    this.#hasLeft = true
    await this.#stores.link.run((client) => client.zrem(this.#key, this.#encode(worker)))
  }

  /** Returns the workers of this database, with the longest running first. */
  async list(): Promise<WorkerHeartbeat[]> {
    const { ours } = await this.#read()
    return ours.sort((a, b) => (a.startedAt + a.id < b.startedAt + b.id ? -1 : 1))
  }

  /** Returns the workers of this database, and those of other databases that use this namespace. */
  async listAll(): Promise<{ ours: WorkerHeartbeat[]; others: WorkerHeartbeat[] }> {
    const { ours, others } = await this.#read()
    // Just after a restart of Postgres, a worker is listed under both of its database's ids.
    return { ours, others: others.filter(({ id }) => !ours.some((worker) => worker.id === id)) }
  }

  /** Extends a known member with two commands. The script, which costs five, does everything else. */
  async #register(member: string): Promise<void> {
    const { link } = this.#stores
    const { redisMs = 0, readAt = Number.NEGATIVE_INFINITY } = this.#clock ?? {}
    const elapsedMs = performance.now() - readAt
    if (elapsedMs < clockReadEveryMs) {
      const expiresAtMs = Math.round(redisMs + elapsedMs) + heartbeatTtlMs
      const [changed] = await link.run((client) =>
        Promise.all([
          client.zadd(this.#key, 'XX', 'CH', expiresAtMs, member),
          client.pexpire(this.#key, heartbeatTtlMs),
        ]),
      )
      if (Number(changed) === 1 || this.#hasLeft) return
    }
    const askedAt = performance.now()
    const now = await link.run((client) => client.eval(heartbeatScript, 1, this.#key, member))
    // A slow reply does not say when Redis read its clock, so the next heartbeat asks again.
    const isPrompt = performance.now() - askedAt < heartbeatEveryMs / 2
    this.#clock = isPrompt ? { redisMs: Number(now), readAt: askedAt } : undefined
  }

  async #report(worker: WorkerHeartbeat, activity: WorkerActivity): Promise<void> {
    const isBusy = activity.slotsInUse + activity.runningCount > 0
    if (!isBusy && !this.#wasBusy) return
    this.#wasBusy = isBusy
    await this.#stores.link.run((client) =>
      client.set(this.#activityKey(worker), JSON.stringify(activity), 'PX', heartbeatTtlMs),
    )
  }

  #activityKey({ id }: WorkerHeartbeat): string {
    return `${this.#key}:${id}`
  }

  async #read(): Promise<{ ours: WorkerHeartbeat[]; others: WorkerHeartbeat[] }> {
    const { link, databaseId } = this.#stores
    const [texts] = await Promise.all([
      link.run((client) => client.eval(listScript, 1, this.#key)),
      Promise.race([databaseId.refresh(), sleep(databaseIdTimeoutMs, null, { ref: false })]),
    ])
    const [ours, others]: [WorkerHeartbeat[], WorkerHeartbeat[]] = [[], []]
    for (const text of texts as string[]) {
      const { database = databaseId.last, ...worker } = JSON.parse(text)
      // If Postgres has never answered this process, any worker may be one of its database.
      ;(database === databaseId.last || databaseId.last === '' ? ours : others).push(worker)
    }
    return { ours, others }
  }

  #encode(worker: WorkerHeartbeat): string {
    return JSON.stringify({ ...worker, database: this.#stores.databaseId.last })
  }
}
