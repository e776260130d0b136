import { type RedisLink, redisPrefix } from '@inturn/locks'
import { type JobsOptions, Queue } from 'bullmq'
import type { OutageLog } from './outage-log.ts'

/**
 * A turn is a BullMQ job that tells a worker to look at some keys. It is only a hint, because the
 * lines in Postgres say what has to be done.
 */
export interface Turn {
  /**
   * The job ids are only for operators to read. They are present only in a turn that comes from a
   * submit.
   */
  lines: { key: string; jobs?: string[] }[]
  /** The lowest `seq` among the jobs that this turn was sent for. */
  since?: number | undefined
}

export const turnQueueName = 'turns'

export function queuePrefix(namespace: string | undefined): string {
  return `${redisPrefix(namespace)}:bull`
}

const maxKeysPerTurn = 1_000

const retentionOptions: JobsOptions = { removeOnComplete: 100, removeOnFail: 100 }

/**
 * Sends turns to workers. Sending never throws and is never awaited, because a worker's sweeper
 * finds the jobs of a lost turn.
 */
export class Turns {
  readonly queue: Queue<Turn>
  readonly #link: RedisLink
  readonly #outage: OutageLog
  readonly #sending = new Set<Promise<void>>()

  constructor(link: RedisLink, namespace: string | undefined, outage: OutageLog) {
    this.#link = link
    this.#outage = outage
    this.queue = new Queue<Turn>(turnQueueName, {
      connection: link.client,
      prefix: queuePrefix(namespace),
      defaultJobOptions: retentionOptions,
      // BullMQ's event stream is kept short, because nothing reads it.
      streams: { events: { maxLen: 100 } },
      // Without these two options, a queue that is opened while Redis is down hangs forever.
      skipWaitingForReady: true,
      skipVersionCheck: true,
    }).on('error', (error) => outage.recordFailure(error))
  }

  /**
   * Sends one turn for new jobs. Each job is listed under only one key, because a worker that reads
   * that line finds the job's other keys. The key that most jobs share is chosen, so that one read
   * finds them all.
   */
  sendForJobs(jobs: readonly { id: string; keys: readonly string[]; seq: number }[]): void {
    if (jobs.length === 0) return
    const uses = new Map<string, number>()
    for (const { keys } of jobs) for (const key of keys) uses.set(key, (uses.get(key) ?? 0) + 1)
    const moreUsed = (a: string, b: string): string =>
      (uses.get(b) ?? 0) > (uses.get(a) ?? 0) ? b : a
    const byKey = new Map<string, string[]>()
    let since = Number.POSITIVE_INFINITY
    for (const { id, keys, seq } of jobs) {
      const key = keys.reduce(moreUsed)
      const ids = byKey.get(key) ?? []
      ids.push(id)
      byKey.set(key, ids)
      since = Math.min(since, seq)
    }
    const lines = Array.from(byKey, ([key, ids]) => ({ key, jobs: ids }))
    this.#send(() => this.queue.add('submitted', { lines, since }))
  }

  sendForKeys(reason: string, keys: readonly string[]): void {
    if (keys.length === 0) return
    this.#send(() => this.queue.add(reason, { lines: keys.map((key) => ({ key })) }))
  }

  /** Returns keys that a worker could not start to the front of the queue, for other workers. */
  requeue(keys: readonly string[], since: number | undefined): void {
    const lines = keys.map((key) => ({ key }))
    // Each turn goes before the one that was added last, so the first keys are added last.
    for (let end = lines.length; end > 0; end -= maxKeysPerTurn) {
      const turn = { lines: lines.slice(Math.max(0, end - maxKeysPerTurn), end), since }
      this.#send(() => this.queue.add('handed back', turn, { lifo: true }))
    }
  }

  /**
   * Returns the `since` of the next turn in the queue, or Infinity if the queue is empty. Jobs from
   * that `seq` on can still expect a turn.
   */
  async firstQueuedSeq(): Promise<number> {
    const [next] = await this.#link.run(() => this.queue.getJobs('wait', 0, 0, true))
    return next ? (next.data.since ?? 0) : Number.POSITIVE_INFINITY
  }

  async close(): Promise<void> {
    await Promise.all(this.#sending)
    await this.queue.close()
  }

  #send(add: () => Promise<unknown>): void {
    const sending: Promise<void> = this.#link
      .run(add)
      .then(
        () => this.#outage.recordSuccess(),
        (error: unknown) => this.#outage.recordFailure(error),
      )
      .finally(() => this.#sending.delete(sending))
    this.#sending.add(sending)
  }
}
