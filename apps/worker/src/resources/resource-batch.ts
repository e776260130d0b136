import { ProblemError } from '#client'
import {
  type App,
  type ApplyContext,
  collectRefusals,
  type JobInfo,
  keyOf,
  type LoadingJob,
  type Refusal,
  type ResourceDefinition,
  type ResourceSource,
  traceRun,
} from '#core'
import type { AppRow, PlacedJob } from '#db'
import { Emitted } from '../handlers/emitted.ts'
import { endingOfBadInput, endingOfReturn, endingOfThrow, infoOf } from '../handlers/endings.ts'
import { FollowUps } from '../handlers/follow-ups.ts'
import { inputOf } from '../handlers/job-input.ts'
import type { Work } from '../rounds/steps.ts'
import type { Tally } from '../rounds/tally.ts'
import { type Ending, judge } from '../rounds/verdict.ts'
import { groupBudgetMs, type Pace } from '../turns/pace.ts'
import { checkRow, type Insert, type ResourceStore } from './resource-store.ts'
import { copyState, isSameState } from './state-copy.ts'

export interface ResourceJob {
  job: PlacedJob
  definition: ResourceDefinition
}

export interface BatchParts {
  app: App
  pace: Pace
  store: ResourceStore
}

export interface Batch {
  source: ResourceSource
  jobs: readonly ResourceJob[]
  waitForLocks: boolean
  /** Takes the verdicts. They hold only if the work returns. */
  draft: Tally
}

interface Parsed extends LoadingJob {
  on: string | string[]
  info: JobInfo
}

/** Loads once, applies the jobs in memory, and saves once. */
export function batchWork({ app, pace, store }: BatchParts, batch: Batch): Work {
  const { source, jobs, waitForLocks, draft } = batch
  return async (tx) => {
    const parsed = await Promise.all(jobs.map((job) => parse(app, job).catch(endingOfBadInput)))
    const loading = parsed.filter((job): job is Parsed => !('kind' in job))
    const { states, locked } = await store.load(tx, source, loading, waitForLocks)

    const changed = new Map<string, object>()
    const stateOf = (id: string): object | undefined => changed.get(id) ?? states.get(id)
    const inserts: Insert[] = []
    const startedAt = performance.now()
    for (const [index, { job, definition }] of jobs.entries()) {
      const next = parsed[index] as Parsed | Ending
      if (!draft.admits(job)) continue
      if ('kind' in next) {
        draft.record(job, judge(job, next, definition))
      } else if (next.ids.some((id) => locked.has(id))) {
        draft.standAside(job)
      } else {
        const trial: Trial = { copies: new Map(), inserts: [] }
        const ending = traceRun(job, () => tryOut(app, { job, definition }, next, stateOf, trial))
        const verdict = judge(job, ending, definition)
        draft.record(job, verdict)
        if (verdict.status === 'committed') {
          for (const [id, state] of trial.copies) changed.set(id, state)
          inserts.push(...trial.inserts)
          // A later job might be meant for the new row, which was not there to be loaded.
          if ('table' in source && trial.inserts.some(({ table }) => table === source.table)) {
            draft.closed = true
          }
        }
      }
      if (performance.now() > startedAt + groupBudgetMs) draft.closed = true
    }
    // Without the load and the save, which cost much the same for one job as for a thousand.
    const eachMs = (performance.now() - startedAt) / (draft.verdicts.length || 1)
    for (const mutation of new Set(jobs.map(({ job }) => job.mutation)))
      pace.record(mutation, eachMs)

    const changes = Array.from(changed, ([id, after]) => ({
      id,
      before: states.get(id) as object,
      after,
    }))
    await store.insert(tx, inserts)
    await store.save(
      tx,
      source,
      changes.filter(({ before, after }) => !isSameState(before, after)),
    )
    return { kind: 'returned', result: undefined }
  }
}

async function parse(app: App, { job, definition }: ResourceJob): Promise<Parsed> {
  const input = await inputOf(app, job, definition)
  const on = definition.on(input)
  const ids = typeof on === 'string' ? [on] : on
  if (ids.some((id) => !job.keys.includes(keyOf(definition.resource, id)))) {
    throw new ProblemError('invalid_input', 'on() gives other ids than when the job was accepted.')
  }
  const info = infoOf(job)
  return { mutation: job.mutation, ids, input, caller: info.caller, on, info }
}

/** What a job would change. */
interface Trial {
  copies: Map<string, object>
  inserts: Insert[]
}

/** Applies a job to copies, so that one that does not commit leaves no trace. */
function tryOut(
  app: App,
  { job, definition }: ResourceJob,
  { on, ids, input, info }: Parsed,
  stateOf: (id: string) => object | undefined,
  { copies, inserts }: Trial,
): Ending {
  // One id is one object: a transfer from an account to itself must not mint money.
  for (const id of ids) {
    const state = stateOf(id)
    if (!state) return { kind: 'refused', refusal: { code: 'not_found', detail: { id } } }
    copies.set(id, copyState(state))
  }

  const state = typeof on === 'string' ? copies.get(on) : on.map((id) => copies.get(id))
  const emitted = new Emitted(app, job, definition)
  const followUps = new FollowUps(app, job)
  let hasEnded = false
  const context: ApplyContext = {
    job: info,
    emit: emitted.emit,
    submit: followUps.submit,
    insert(table, rows) {
      if (hasEnded) throw new Error('This job has ended, and can insert no more rows.')
      for (const row of [rows].flat()) inserts.push({ table, row: copyState(row as AppRow) })
    },
  }
  const refusals: Refusal[] = []
  try {
    const result = collectRefusals(refusals, () => definition.apply(state, input, context))
    // The job fails for returning a promise, and its rejection must not end the process too.
    if (result instanceof Promise) result.catch(() => {})
    const output = { events: emitted.events, followUps: followUps.jobs }
    const ending = endingOfReturn(result, refusals, output)
    const source = definition.resource
    if (ending.kind === 'returned' && 'table' in source) {
      for (const [id, row] of copies) checkRow(source.table, stateOf(id) as AppRow, row as AppRow)
    }
    return ending
  } catch (error) {
    return endingOfThrow(error)
  } finally {
    hasEnded = true
    emitted.close()
    followUps.close()
  }
}
