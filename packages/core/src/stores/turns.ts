import { type JobsOptions, Queue } from 'bullmq'
import { type RedisLink, redisPrefix } from '#locks'
import { deriveId } from '../jobs/identity.ts'
import type { OutageLog } from './outage-log.ts'

/** Sends a worker to some keys. It is only a hint: the lines in Postgres say what is to be done. */
export interface Turn {
  /** The jobs are named for operators, and only in a turn that comes from a submit. */
  lines: { key: string; jobs?: string[] }[]
  /** The lowest `seq` among those jobs. */
  since?: number | undefined
}

/** Keys that are known to be hot or slow wait in the back lane, so that they cannot crowd out others. */
export type Lane = 'front' | 'back'

export const queueNames: Record<Lane, string> = { front: 'turns', back: 'slow-turns' }

export function queuePrefix(namespace: string | undefined): string {
  return `${redisPrefix(namespace)}:bull`
}

const keptForOperators: JobsOptions = { removeOnComplete: 100, removeOnFail: 100 }

/** Sending never throws and is never waited for: the sweeper makes up for a turn that is lost. */
export class Turns {
  readonly queues: Record<Lane, Queue<Turn>>
  readonly #link: RedisLink
  readonly #outage: OutageLog
  readonly #sending = new Set<Promise<void>>()

  constructor(link: RedisLink, namespace: string | undefined, outage: OutageLog) {
    this.#link = link
    this.#outage = outage
    const open = (lane: Lane): Queue<Turn> =>
      new Queue<Turn>(queueNames[lane], {
        connection: link.client,
        prefix: queuePrefix(namespace),
        defaultJobOptions: keptForOperators,
        // Nobody reads BullMQ's own events.
        streams: { events: { maxLen: 100 } },
        // Without these two, a queue that is opened while Redis is down hangs for good.
        skipWaitingForReady: true,
        skipVersionCheck: true,
      }).on('error', (error) => outage.failed(error))
    this.queues = { front: open('front'), back: open('back') }
  }

  /** A job is named under its first key only: a worker that comes to one key finds the others. */
  forJobs(jobs: readonly { id: string; keys: readonly string[]; seq: number }[]): void {
    if (jobs.length === 0) return
    const byKey = new Map<string, string[]>()
    let since = Number.POSITIVE_INFINITY
    for (const { id, keys, seq } of jobs) {
      const key = keys[0] as string
      const ids = byKey.get(key) ?? []
      ids.push(id)
      byKey.set(key, ids)
      since = Math.min(since, seq)
    }
    const lines = Array.from(byKey, ([key, ids]) => ({ key, jobs: ids }))
    this.#send(() => this.queues.front.add('submitted', { lines, since }))
  }

  forKeys(reason: string, keys: readonly string[]): void {
    if (keys.length === 0) return
    this.#send(() => this.queues.front.add(reason, { lines: keys.map((key) => ({ key })) }))
  }

  /** Returns a turn's keys to the front, in halves, so that they spread over the workers quickly. */
  handBack(keys: readonly string[], since: number | undefined): void {
    const lines = keys.map((key) => ({ key }))
    const middle = Math.ceil(lines.length / 2)
    for (const half of [lines.slice(middle), lines.slice(0, middle)]) {
      if (half.length === 0) continue
      this.#send(() => this.queues.front.add('handed back', { lines: half, since }, { lifo: true }))
    }
  }

  /** A key stands in the back lane once, however often it is sent. */
  forSlowKeys(keys: readonly string[]): void {
    if (keys.length === 0) return
    const turns = keys.map((key) => ({
      name: 'slow',
      data: { lines: [{ key }] },
      opts: { deduplication: { id: deriveId('turn', key) } },
    }))
    this.#send(() => this.queues.back.addBulk(turns))
  }

  /** Lets a key stand in the back lane again, although its last turn there has yet to complete. */
  async leaveBackLane(key: string): Promise<void> {
    await this.#link.run(() => this.queues.back.removeDeduplicationKey(deriveId('turn', key)))
  }

  /** Jobs from this `seq` on can expect a turn that is still waiting. */
  async coveredFrom(): Promise<number> {
    const [next] = await this.#link.run(() => this.queues.front.getJobs('wait', 0, 0, true))
    return next ? (next.data.since ?? 0) : Number.POSITIVE_INFINITY
  }

  async close(): Promise<void> {
    await Promise.all(this.#sending)
    await Promise.all(Object.values(this.queues).map((queue) => queue.close()))
  }

  #send(add: () => Promise<unknown>): void {
    const sending: Promise<void> = this.#link
      .run(add)
      .then(
        () => this.#outage.worked(),
        (error: unknown) => this.#outage.failed(error),
      )
      .finally(() => this.#sending.delete(sending))
    this.#sending.add(sending)
  }
}
