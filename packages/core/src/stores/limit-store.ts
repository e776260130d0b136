// LimitStore is the only code that calls the scripts in limit-scripts.ts, which describes the data.

import { type RedisLink, redisPrefix } from '@inturn/locks'
import { type App, definitionOf } from '../definitions/app.ts'
import type { Limit } from '../definitions/limit.ts'
import { deriveId, freshId } from '../jobs/identity.ts'
import { limitScripts } from './limit-scripts.ts'

export interface Bucket {
  mutation: string
  bucket: string
}

/** A job in a bucket. `job` comes from `encodeWaiter`. */
export interface Waiter extends Bucket {
  job: string
}

export type LimitCommand =
  /** Grants the permit and answers true, or makes the job wait. */
  | ({ type: 'take'; permit: string; seq: number } & Waiter)
  /** Answers whether the permit was still held. */
  | ({ type: 'renew'; permit: string; hasStarted: boolean } & Bucket)
  /** Starts the permit's rate window. */
  | ({ type: 'start'; permit: string } & Bucket)
  /** A permit whose handler never started does not count against the rate. */
  | ({ type: 'release'; permit: string; hasStarted: boolean; keepRoomFor?: string } & Bucket)
  /** Extends the time for which room is kept for a job that was woken or postponed. */
  | ({ type: 'keep' } & Waiter)
  | ({ type: 'withdraw' } & Waiter)
  /** Looks for buckets in which the passing of time has made room. */
  | { type: 'poll' }

export interface LimitReply {
  answers: boolean[]
  /** The jobs that now have room. The caller must see that they are started. */
  woken: Waiter[]
  /** The time until a poll may wake more jobs. */
  dueInMs: number
}

export interface Waits {
  /** The id of the job that waits on each key, for the keys that have one. */
  jobIds: Map<string, string>
  /** The keys that have stopped waiting since the last read. If it is undefined, any may have. */
  wokenKeys: string[] | undefined
}

type ScriptName = keyof typeof limitScripts
type ScriptCommands = Record<
  `inturn:limits:${ScriptName}`,
  (prefix: string, request: string) => Promise<string>
>

export function encodeWaiter({ id, keys }: { id: string; keys: readonly string[] }): string {
  return JSON.stringify([id, keys])
}

export function decodeWaiter({ job }: Waiter): { id: string; firstKey: string } {
  const [id, [firstKey]] = JSON.parse(job)
  return { id, firstKey }
}

export class LimitStore {
  readonly #link: RedisLink
  readonly #prefix: string
  /** A limit's signature differs between releases in which the limit differs. */
  readonly #limits: Record<string, Omit<Limit, 'by'> & { signature: string }> = Object.create(null)
  readonly #reader = freshId()
  #lastReadAt = 0

  constructor(app: App, stores: { link: RedisLink; namespace: string | undefined }) {
    this.#link = stores.link
    this.#prefix = `${redisPrefix(stores.namespace)}:limits:`
    for (const [name, mutation] of Object.entries(app.mutations)) {
      const { limit } = definitionOf(mutation)
      if (!limit) continue
      const { concurrency, rate, by } = limit
      const signature = deriveId(name, JSON.stringify([concurrency, rate]), String(by))
      this.#limits[name] = { concurrency, rate, signature }
    }
    for (const [name, lua] of Object.entries(limitScripts)) {
      stores.link.client.defineCommand(`inturn:limits:${name}`, { lua, numberOfKeys: 1 })
    }
  }

  get hasLimits(): boolean {
    return Object.keys(this.#limits).length > 0
  }

  /** Applies the commands in order. A permit that is granted or renewed lasts for `leaseMs`. */
  async update(commands: readonly LimitCommand[], leaseMs: number): Promise<LimitReply> {
    const reply = await this.#run<LimitReply>('update', { commands, leaseMs, limits: this.#limits })
    return { ...reply, woken: reply.woken ?? [] }
  }

  async firstWaiters({ mutation, bucket }: Bucket, count: number): Promise<Waiter[]> {
    const name = `${this.#prefix}waiting:${bucket}`
    const jobs = await this.#link.run((client) => client.zrange(name, '0', String(count - 1)))
    return jobs.map((job) => ({ mutation, bucket, job }))
  }

  /** Reads which keys wait. A job that waits under another release's limit is left out. */
  async readWaits(keys: readonly string[]): Promise<Waits> {
    const { readAt, marks, wokenKeys } = await this.#run<{
      readAt: number
      marks: (string | false)[]
      wokenKeys?: string[]
    }>('read', { keys, reader: this.#reader, lastReadAt: this.#lastReadAt })
    this.#lastReadAt = readAt
    const signatures = new Set(Object.values(this.#limits).map(({ signature }) => signature))
    const jobIds = new Map<string, string>()
    for (const [index, key] of keys.entries()) {
      const [id = '', signature = ''] = (marks[index] || '').split(' ')
      if (signatures.has(signature)) jobIds.set(key, id)
    }
    // Lua writes an empty list as an object.
    return { jobIds, wokenKeys: wokenKeys && Object.values(wokenKeys) }
  }

  /** Returns the id of the job that waits on a key, under any release's limit. */
  async waitingJobId(key: string): Promise<string | undefined> {
    const mark = await this.#link.run((client) => client.get(`${this.#prefix}key:${key}`))
    const [id, signature] = mark?.split(' ') ?? []
    return signature === '-' ? undefined : id
  }

  /** For tests. Ends the rate windows that jobs wait for, and returns the first key of each job woken. */
  async endRateWaits(): Promise<string[]> {
    const rated = Object.keys(this.#limits).filter((name) => this.#limits[name]?.rate)
    const due = rated.map((name) =>
      this.#link.run((client) => client.zrange(`${this.#prefix}due:${name}`, '0', '-1')),
    )
    const buckets = (await Promise.all(due)).flat()
    if (buckets.length === 0) return []
    await this.#run('advance', { buckets, ms: Number.MAX_SAFE_INTEGER, limits: this.#limits })
    const { woken } = await this.update([{ type: 'poll' }], 0)
    return woken.map((waiter) => decodeWaiter(waiter).firstKey)
  }

  /** For tests. Moves every rate window as if `ms` had passed. It reads all of Redis's names. */
  async advanceRates(ms: number): Promise<void> {
    if (!this.hasLimits) return
    const start = `${this.#prefix}starts:`
    const names = await this.#link.run((client) => client.keys(`${start}*`))
    const buckets = names.map((name) => name.slice(start.length))
    await this.#run('advance', { buckets, ms: Math.ceil(ms), limits: this.#limits })
  }

  async #run<Reply>(script: ScriptName, request: object): Promise<Reply> {
    const client = this.#link.client as unknown as ScriptCommands
    const send = () => client[`inturn:limits:${script}`](this.#prefix, JSON.stringify(request))
    return JSON.parse(await this.#link.run(send))
  }
}
