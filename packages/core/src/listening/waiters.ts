import { type FinalJob, type PendingJob, ProblemError } from '@inturn/client'
import { onAbort } from '@inturn/common'
import type { StoredJob } from '@inturn/db'
import { finalView, toJobView, unknownJob } from '../jobs/job-view.ts'
import type { DatabaseId } from '../stores/database-id.ts'
import type { Ended, Listen } from './announcements.ts'

interface Waiter {
  job: PendingJob
  resolve(job: FinalJob): void
  reject(error: unknown): void
}

const pollIntervalMs = 1_000

/**
 * Waits for jobs to end. Announcements deliver outcomes quickly, and polling Postgres ensures that
 * none is missed.
 */
export class Waiters {
  readonly #read: (id: string) => Promise<StoredJob | undefined>
  readonly #listen: Listen<Ended>
  readonly #databaseId: DatabaseId
  readonly #byJob = new Map<string, Set<Waiter>>()
  /** New jobs whose announcement cannot have been missed, because it was listened for in time. */
  readonly #unannounced = new Set<string>()
  #stopListening: (() => void) | undefined
  #pollTimer: NodeJS.Timeout | undefined
  #closed: ProblemError | undefined

  constructor(
    read: (id: string) => Promise<StoredJob | undefined>,
    listen: Listen<Ended>,
    databaseId: DatabaseId,
  ) {
    this.#databaseId = databaseId
    this.#read = read
    this.#listen = listen
  }

  /**
   * Registers new jobs before their turn is sent. Until such a job is announced, a wait for it can
   * skip its first read of Postgres.
   */
  expect(ids: readonly string[]): void {
    if (this.#stopListening) for (const id of ids) this.#unannounced.add(id)
  }

  async outcome(job: PendingJob, signal?: AbortSignal): Promise<FinalJob> {
    const { id } = job
    signal?.throwIfAborted()
    if (this.#closed) throw this.#closed
    this.#start()
    void this.#databaseId.refresh()
    const waiters = this.#byJob.get(id) ?? new Set()
    this.#byJob.set(id, waiters)
    let waiter!: Waiter
    const stopListening = onAbort(signal, () => waiter.reject(signal?.reason))
    try {
      return await new Promise((resolve, reject) => {
        waiter = { job, resolve, reject }
        waiters.add(waiter)
        if (!this.#unannounced.has(id)) void this.#check(id)
      })
    } finally {
      stopListening()
      waiters.delete(waiter)
      if (waiters.size === 0) this.#byJob.delete(id)
    }
  }

  close(): void {
    this.#closed = new ProblemError(
      'unavailable',
      'The client was closed before the job ended. The job will still run.',
    )
    clearInterval(this.#pollTimer)
    this.#stopListening?.()
    for (const waiters of this.#byJob.values()) {
      for (const waiter of waiters) waiter.reject(this.#closed)
    }
  }

  #start(): void {
    if (this.#stopListening) return
    const checkAll = (): void => {
      this.#unannounced.clear()
      for (const id of this.#byJob.keys()) void this.#check(id)
    }
    this.#pollTimer = setInterval(checkAll, pollIntervalMs)
    this.#stopListening = this.#listen({
      onSubscribed: checkAll,
      onMessage: (ended) => this.#onEnded(ended),
    })
  }

  #onEnded([id, outcome, databaseId]: Ended): void {
    this.#unannounced.delete(id)
    const waiters = this.#byJob.get(id)
    if (!waiters) return
    if (!outcome || !this.#databaseId.is(databaseId)) return void this.#check(id)
    try {
      for (const { job, resolve } of waiters) resolve(finalView(job, outcome))
    } catch {
      // The announcement is malformed, so the outcome is read from Postgres.
      void this.#check(id)
    }
  }

  async #check(id: string): Promise<void> {
    const stored = await this.#read(id).catch(() => 'unread' as const)
    if (stored === 'unread' || stored?.status === 'pending') return
    for (const waiter of this.#byJob.get(id) ?? []) {
      if (stored) waiter.resolve(toJobView(stored) as FinalJob)
      else waiter.reject(unknownJob())
    }
  }
}
