import { ProblemError } from '@inturn/client'
import {
  type ApplyContext,
  type JobInfo,
  keyOf,
  type LoadingJob,
  type ResourceDefinition,
  runInScope,
  traceRun,
} from '@inturn/core'
import type { AppRow, QueuedJob } from '@inturn/db'
import {
  briefLockWaitMs,
  longLockWaitMs,
  maxBatchIdleMs,
  maxBatchMs,
  quickMs,
} from '../../tuning.ts'
import {
  type BatchResult,
  definitionOf,
  type Execution,
  resultOfFailure,
  spansKeys,
} from '../batch.ts'
import { EmittedEvents } from '../emitted-events.ts'
import { FollowUps } from '../follow-ups.ts'
import { infoOf, inputOf, resultOfBadInput, resultOfReturn } from '../handler.ts'
import { superviseWithTx } from '../handler-tx.ts'
import { decideOutcome, postpone, type RunResult } from '../outcome.ts'
import { ScheduleChanges } from '../schedule-changes.ts'
import { JobEndedError } from '../stray-work.ts'
import { resultOfThrow } from '../supervise.ts'
import { copyState } from './state-copy.ts'
import { BlockedKeys, type Step } from './step.ts'
import { openStore, type Store } from './store.ts'

/**
 * The pools that have a batch in a long wait for a locked row. Each pool allows only one such
 * batch, so that locked rows cannot tie up every slot.
 */
const waitingLong = new WeakSet<object>()

/** Loads a resource's state once, applies the jobs to it in memory, and saves once. */
export async function runResourceJobs(execution: Execution): Promise<BatchResult> {
  const { app, jobs, transaction } = execution
  const first = jobs[0] as QueuedJob
  const hasUnrelatedJobs = spansKeys(jobs)
  const timeoutMs = Math.min(...jobs.map((job) => definitionOf(app, job).timeoutMs))
  const limit = hasUnrelatedJobs
    ? { limitMs: Math.min(timeoutMs, maxBatchMs), idleLimitMs: maxBatchIdleMs }
    : { limitMs: timeoutMs }
  const waitsLong = first.wasRetried && !waitingLong.has(transaction.sql)
  if (waitsLong) waitingLong.add(transaction.sql)
  const lockWaitMs = waitsLong ? longLockWaitMs(first) : briefLockWaitMs
  transaction.limitLockWaits(Math.ceil(Math.min(lockWaitMs, limit.limitMs / 2)))

  let steps: Step[] | undefined
  let isPartial = false
  let hasUnwantedRows = false
  const startedAt = performance.now()
  const run = await superviseWithTx(execution, first, limit, async (tx) => {
    const store = openStore(app, tx, (definitionOf(app, first) as ResourceDefinition).resource)
    const applied = await applyJobs(execution, store, hasUnrelatedJobs)
    const { kept, reason } = await store.select(applied.steps)
    if (reason) execution.reporter.warnSavedSeparately(store.name, reason)
    isPartial = applied.isPartial || kept.length < applied.steps.length
    steps = kept
    hasUnwantedRows = store.hasCreated && kept[0]?.outcome.status !== 'committed'
    await store.save(kept)
    return { kind: 'returned', result: undefined }
  }).finally(() => waitsLong && waitingLong.delete(transaction.sql))

  if (run.kind !== 'returned' || hasUnwantedRows) transaction.rollBackHandler()
  const result =
    run.kind === 'returned'
      ? { outcomes: (steps as Step[]).map(({ outcome }) => outcome) }
      : resultOfFailure(app, steps?.map(({ outcome }) => outcome.job) ?? jobs, run)
  const runMs = (performance.now() - startedAt) / result.outcomes.length
  for (const outcome of result.outcomes) outcome.runMs = runMs
  return { ...result, isPartial }
}

interface ParsedJob extends LoadingJob {
  on: string | string[]
  info: JobInfo
}

async function applyJobs(
  execution: Execution,
  store: Store,
  hasUnrelatedJobs: boolean,
): Promise<{ steps: Step[]; isPartial: boolean }> {
  const { app, jobs } = execution
  const parsed = await Promise.all(jobs.map((job) => parse(execution, job).catch(resultOfBadInput)))
  const loading = parsed.filter((job): job is ParsedJob => !('kind' in job))
  // In a batch of unrelated jobs, do not wait for locks: one job's row would delay all the others.
  const locked = await store.load(loading, hasUnrelatedJobs ? [] : (loading[0]?.ids ?? []))

  const steps: Step[] = []
  const blocked = new BlockedKeys()
  const deadline = performance.now() + quickMs
  let isPartial = false
  for (const [index, job] of jobs.entries()) {
    if (blocked.holdsBack(job)) continue
    const next = parsed[index] as ParsedJob | RunResult
    const definition = definitionOf(app, job) as ResourceDefinition
    let step: Step
    if ('kind' in next) {
      step = { outcome: decideOutcome(job, next, definition), ids: [], inserts: [] }
    } else if (next.ids.some((id) => locked.has(id))) {
      step = { outcome: postpone(job), ids: [], inserts: [] }
    } else if (index === 0 && store.needsCreating(next.ids)) {
      // Only an insert shows what defaults and triggers make of a new row. The job then has the
      // transaction to itself, so that the insert can be rolled back if the job does not commit.
      await store.create(next.ids)
      return { steps: [applyJob(execution, store, job, next)], isPartial: jobs.length > 1 }
    } else if (!store.needsCreating(next.ids) && store.admits(job, definition, next.ids)) {
      step = applyJob(execution, store, job, next)
    } else {
      blocked.add(job)
      isPartial = true
      continue
    }
    steps.push(step)
    if (step.outcome.status === 'pending') blocked.add(job)
    if (performance.now() > deadline) return { steps, isPartial: index < jobs.length - 1 }
  }
  return { steps, isPartial }
}

async function parse({ app }: Execution, job: QueuedJob): Promise<ParsedJob> {
  const definition = definitionOf(app, job) as ResourceDefinition
  const input = await inputOf(app, job, definition)
  const on = definition.on(input)
  const ids = typeof on === 'string' ? [on] : on
  if (ids.some((id) => !job.keys.includes(keyOf(definition.resource, id)))) {
    throw new ProblemError(
      'invalid_input',
      'on() returns different ids than when the job was accepted.',
    )
  }
  const info = infoOf(job)
  return { mutation: job.mutation, ids, input, caller: info.caller, on, info }
}

function refuseQueries(): never {
  throw new Error("A resource's apply cannot query. Read in load, and write in save.")
}

/** Applies a job to copies of its states, so that a job that does not commit changes nothing. */
function applyJob(execution: Execution, store: Store, job: QueuedJob, parsed: ParsedJob): Step {
  const { app, reporter } = execution
  const { on, ids, input, info } = parsed
  const definition = definitionOf(app, job) as ResourceDefinition
  const inserts: Step['inserts'] = []
  let changes: Step['changes']

  const run = traceRun(job, (): RunResult => {
    const missing = ids.find((id) => !store.has(id))
    if (missing !== undefined) return { kind: 'not-found', id: missing }
    // A repeated id gets the same object, so a transfer from an account to itself creates no money.
    const copies = store.copy(ids)
    const state = typeof on === 'string' ? copies.get(on) : on.map((id) => copies.get(id))
    const emitted = new EmittedEvents(app, job, definition)
    const followUps = new FollowUps(app, job)
    const schedules = new ScheduleChanges(app, job)
    const { schedule, unschedule } = schedules
    let hasEnded = false
    const insert: ApplyContext['insert'] = (table, rows) => {
      if (hasEnded) throw new JobEndedError('This job has ended, and can insert no more rows.')
      for (const row of [rows].flat())
        inserts.push({ table, row: store.withDefaults(table, copyState(row as AppRow)) })
    }
    const context = {
      job: info,
      emit: emitted.emit,
      submit: followUps.submit,
      insert,
      schedule,
      unschedule,
    }
    const onUnhandled = (error: unknown): void => reporter.lateError(job, error)
    const scope = { refusals: [], onUnhandled, shareTransaction: refuseQueries }
    try {
      const value = runInScope(scope, () => definition.apply(state, input, context))
      // The job already fails because `apply` returned a promise, so ignore the promise's
      // rejection.
      if (value instanceof Promise) value.catch(() => {})
      const output = {
        events: emitted.events,
        followUps: followUps.jobs,
        scheduleChanges: schedules.list,
      }
      const result = resultOfReturn(value, scope.refusals, output)
      if (result.kind === 'returned') changes = store.compare(copies)
      return result
    } catch (error) {
      return resultOfThrow(error)
    } finally {
      hasEnded = true
      emitted.close()
      followUps.close()
      schedules.close()
    }
  })

  const outcome = decideOutcome(job, run, definition)
  if (outcome.status !== 'committed' || !changes) return { outcome, ids, inserts: [] }
  store.accept(changes)
  return { outcome, ids, inserts, changes }
}
