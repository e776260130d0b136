import type { AppRow, Outcome, QueuedJob } from '@inturn/db'
import type { PgTable } from 'drizzle-orm/pg-core'

/** What one job of a resource's batch did in memory. */
export interface Step {
  outcome: Outcome
  /** The ids of the states that the job read. */
  ids: readonly string[]
  changes?: readonly StateChange[] | undefined
  inserts: { table: PgTable; row: AppRow }[]
}

export interface StateChange {
  id: string
  /** The state as the next job sees it. */
  state: object
  /** For a row of a table, the fields that changed, with the values that the job gave them. */
  patch?: AppRow
}

/**
 * Tracks the keys of jobs left out of a batch. To keep order, later jobs on them are left out too.
 */
export class BlockedKeys {
  readonly #keys = new Set<string>()

  add({ keys }: QueuedJob): void {
    for (const key of keys) this.#keys.add(key)
  }

  /** Call this in job order, because a job that is held back blocks its other keys as well. */
  holdsBack(job: QueuedJob): boolean {
    const isBlocked = this.#keys.size > 0 && job.keys.some((key) => this.#keys.has(key))
    if (isBlocked) this.add(job)
    return isBlocked
  }
}
