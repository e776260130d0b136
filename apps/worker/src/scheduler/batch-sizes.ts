import type { App, Definition } from '@inturn/core'
import { definitionOf } from '@inturn/core'
import type { QueuedJob } from '@inturn/db'
import type { BatchResult } from '../executor/batch.ts'
import { mustRunAlone } from '../executor/crashes.ts'
import {
  batchBudgetMs,
  maxPlainJobsPerBatch,
  maxResourceJobsPerBatch,
  quickMs,
  timeSliceMs,
} from '../tuning.ts'
import type { Sharing } from './tasks.ts'

/** How many jobs of a line are read while their run time is still unknown. */
const firstDepth = 16
/**
 * At least this many jobs of a resource are read, so that its batches can grow again after
 * shrinking.
 */
const minResourceDepth = 32

interface Estimate {
  definition: Definition
  /** The kind of batch that the mutation's jobs may join. */
  kind: string | undefined
  /** How long the mutation's handler has taken recently. */
  runMs: number | undefined
  /** The limit on the size of a batch. All mutations of one resource share this object. */
  batch: { limit: number }
}

/**
 * Estimates from recent runs how many jobs of each mutation to read, and to put in one transaction.
 */
export class BatchSizes implements Sharing {
  readonly #estimates = new Map<string, Estimate>()

  constructor(app: App) {
    const resources = new Map<object, { number: number; limit: number }>()
    for (const [name, mutation] of Object.entries(app.mutations)) {
      const definition = definitionOf(mutation)
      const { resource, groupCommit, isolation, limit } = definition
      const fresh = { number: resource ? resources.size + 1 : 0, limit: maxResourceJobsPerBatch }
      const batch = (resource && resources.get(resource)) ?? fresh
      if (resource) resources.set(resource, batch)
      const kind = groupCommit && !limit ? `${batch.number} ${isolation}` : undefined
      this.#estimates.set(name, { definition, kind, runMs: undefined, batch })
    }
  }

  /** For each mutation, how many jobs of a line can be expected to run in one time slice. */
  depths(): Record<string, number> {
    const depthOf = ({ definition, kind, runMs, batch }: Estimate): number => {
      if (definition.effect || definition.limit) return 1
      if (definition.resource && kind) return Math.max(batch.limit, minResourceDepth)
      return runMs === undefined ? firstDepth : Math.ceil(timeSliceMs / Math.max(runMs, 0.5))
    }
    return Object.fromEntries(Array.from(this.#estimates, ([name, it]) => [name, depthOf(it)]))
  }

  kindOf(job: QueuedJob): string | undefined {
    const { definition, kind, runMs = Number.POSITIVE_INFINITY } = this.#of(job)
    if (job.suspicion > 0) return undefined
    // A plain job that can expire runs alone, because expiry is checked only at the start of a
    // batch.
    return definition.resource || (runMs < quickMs && !job.mayExpire) ? kind : undefined
  }

  limitFor(job: QueuedJob): number {
    const { definition, runMs = quickMs, batch } = this.#of(job)
    if (definition.resource) return batch.limit
    return Math.min(Math.ceil(batchBudgetMs(job) / runMs), maxPlainJobsPerBatch)
  }

  needsOwnSlot(job: QueuedJob): boolean {
    const { effect, limit } = this.#of(job).definition
    return mustRunAlone(job) || effect !== undefined || limit !== undefined
  }

  record(jobs: readonly QueuedJob[], { outcomes, isPartial }: BatchResult): void {
    const { definition, batch } = this.#of(jobs[0] as QueuedJob)
    if (definition.resource && (isPartial || outcomes.length >= batch.limit)) {
      batch.limit = Math.min(2 * Math.max(outcomes.length, 1), maxResourceJobsPerBatch)
    }
    if (definition.resource && definition.groupCommit) return
    for (const { job, runMs } of outcomes) {
      const estimate = this.#of(job)
      // The estimate rises at once and falls slowly, so a mutation that is often slow counts as
      // slow.
      if (runMs !== undefined) estimate.runMs = Math.max(runMs, (estimate.runMs ?? 0) / 2)
    }
  }

  #of(job: QueuedJob): Estimate {
    return this.#estimates.get(job.mutation) as Estimate
  }
}
