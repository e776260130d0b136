import type { App } from '@inturn/core'
import type { Outcome, QueuedJob } from '@inturn/db'
import type { WorkerLease } from '@inturn/locks'
import { type BatchResult, definitionOf, spansKeys } from '../executor/batch.ts'
import type { Executor } from '../executor/executor.ts'
import type { Reporter } from '../reporting/reporter.ts'
import { busyLineLength, lingerMs, timeSliceMs } from '../tuning.ts'
import type { BatchSizes } from './batch-sizes.ts'
import type { Conflicts } from './conflicts.ts'
import { type HeadReader, mayMissPause } from './head-reader.ts'
import type { BusyKeys } from './lanes.ts'
import type { Leaser, Task } from './leaser.ts'
import type { LaneName, Slot, SlotKind } from './slots.ts'
import { groupForSlots, keepInOrder, nextBatch, type Sharing } from './tasks.ts'

export interface TaskRunnerParts {
  app: App
  executor: Executor
  reporter: Reporter
  leaser: Leaser
  reader: HeadReader
  sizes: BatchSizes
  conflicts: Conflicts
  busyKeys: BusyKeys
  isDraining(): boolean
  /** Finds a slot for a part of a task that no longer belongs with the rest. */
  start(task: Task): void
  offer(keys: readonly string[], lane?: LaneName): void
  /** Registers work that the worker must wait for when it drains. */
  track(work: Promise<void>): void
}

/**
 * Runs a task's jobs in its slot, one transaction at a time, until it is done or its time is up.
 */
export class TaskRunner {
  readonly #parts: TaskRunnerParts

  constructor(parts: TaskRunnerParts) {
    this.#parts = parts
  }

  async run(first: Task, slot: Slot, kind: SlotKind): Promise<void> {
    const { executor, sizes, conflicts, leaser, reporter, isDraining, start } = this.#parts
    const done = new Set<string>()
    let task: Task | undefined = first
    try {
      const { mutation } = first.jobs[0] as QueuedJob
      const isInConflict = kind.startsWith('conflict:')
      await using _ = isInConflict ? await conflicts.lease(mutation, first.lease.signal) : null
      const sliceEndsAt = performance.now() + timeSliceMs
      let sharing: Sharing = sizes

      while (task) {
        if (mayMissPause(task) && (await this.#parts.reader.hasPausedMutation(task.jobs))) {
          return this.#release(task, task.lease, done, 0)
        }
        const jobs = nextBatch(task.jobs, sharing)
        using _running = reporter.running.add(jobs)
        const result = await executor.execute({ ...task, jobs })
        sizes.record(jobs, result)
        if (result.conflict) conflicts.record(result.conflict.mutation)
        this.#noteDone(task, result.outcomes, done)

        // A failed batch continues in smaller batches even after the time slice has ended.
        // Otherwise it would be formed again next time, and fail in the same way.
        const isOverTime = performance.now() > sliceEndsAt
        const continues = result.retryLimit || (result.outcomes.length > 0 && !isOverTime)
        if (isOverTime) this.#markBusy(task)
        if (result.retryLimit) sharing = limited(sizes, result.retryLimit)
        // A permit is good for one run.
        const rest =
          continues && !isDraining() && !task.permit ? remainingJobs(task.jobs, result) : []
        const { tasks, unused } = leaser.split(task, groupForSlots(rest, sharing))
        if (unused)
          this.#release(task, unused, done, lingerMs(jobs, result.outcomes[0]?.runMs ?? 0))
        for (const other of tasks.slice(1)) start(other)
        task = tasks[0]
      }
    } catch (error) {
      // Leave the keys to the sweeper, so that a lasting fault is not retried in a tight loop.
      const { keys, id } = (task ?? first).jobs[0] as QueuedJob
      reporter.fault(error, { key: keys[0], job: id })
      if (task) this.#parts.track(leaser.release(task.lease))
    } finally {
      slot.release()
    }
  }

  /**
   * Records the keys that need not queue again: their line is empty, or awaits a retry or a resume.
   */
  #noteDone({ lines }: Task, outcomes: readonly Outcome[], done: Set<string>): void {
    for (const outcome of outcomes) {
      const { keys, seq } = outcome.job
      const isPending = outcome.status === 'pending'
      for (const key of keys) if (isPending || lines.get(key)?.lastSeq === seq) done.add(key)
      if (isPending && !outcome.pauseCode) {
        const retry = (): unknown => this.#parts.isDraining() || this.#parts.offer(keys.slice(0, 1))
        setTimeout(retry, Math.min(outcome.retryInMs + 1, 2 ** 31 - 1)).unref()
      }
    }
  }

  /**
   * Marks the keys that all the task's jobs share as busy, after the task has used up its time
   * slice. If the jobs share no key, then no single key is to blame, and none is marked.
   */
  #markBusy({ jobs, lease }: Task): void {
    if (spansKeys(jobs)) return
    const [first] = jobs as [QueuedJob]
    if (definitionOf(this.#parts.app, first).effect) return
    for (const key of lease.keys) {
      if (jobs.every(({ keys }) => keys.includes(key))) this.#parts.busyKeys.add(key)
    }
  }

  #release(
    { lines }: Task,
    lease: WorkerLease,
    done: ReadonlySet<string>,
    mayLingerMs: number,
  ): void {
    const { app, leaser, busyKeys, offer, track } = this.#parts
    const [busy, others]: [string[], string[]] = [[], []]
    for (const key of lease.keys) {
      const { head, length = 0 } = lines.get(key) ?? {}
      const hasBacklog = length >= busyLineLength
      // A resource applies its backlog in one quick batch, so its key does not count as busy.
      if (head && hasBacklog && !definitionOf(app, head).resource) busyKeys.add(key)
      if (!done.has(key)) (hasBacklog ? busy : others).push(key)
    }
    const requeue = (): void => {
      offer(busy, 'busy')
      offer(others)
    }
    track(leaser.release(lease, busy.length + others.length > 0 ? 0 : mayLingerMs).then(requeue))
  }
}

function remainingJobs(
  jobs: readonly QueuedJob[],
  { outcomes, ended = [] }: BatchResult,
): QueuedJob[] {
  const statusOf = new Map<QueuedJob, string>(outcomes.map(({ job, status }) => [job, status]))
  for (const job of ended) statusOf.set(job, 'ended')
  const unended = jobs.filter((job) => (statusOf.get(job) ?? 'pending') === 'pending')
  return keepInOrder(unended, (job) => !statusOf.has(job))
}

function limited(sizes: BatchSizes, limit: number): Sharing {
  return {
    kindOf: (job) => sizes.kindOf(job),
    limitFor: (job) => Math.min(sizes.limitFor(job), limit),
    needsOwnSlot: (job) => sizes.needsOwnSlot(job),
  }
}
