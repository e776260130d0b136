// Calls the app's handler: parses the job's input, builds the context, and turns what the handler
// returns or throws into a `RunResult`.

import { ProblemError } from '@inturn/client'
import {
  type App,
  canonicalKey,
  type Definition,
  type EffectContext,
  encodeInput,
  isRefusal,
  type JobInfo,
  parseInput,
  type Refusal,
  requestedWaitMs,
  traceRun,
} from '@inturn/core'
import type { QueuedJob } from '@inturn/db'
import { EmittedEvents } from './emitted-events.ts'
import { FollowUps } from './follow-ups.ts'
import type { Output, RunResult } from './outcome.ts'
import { ScheduleChanges } from './schedule-changes.ts'
import { resultOfThrow, type Supervision } from './supervise.ts'

/** A plain mutation or an effect. `Extra` adds a mutation's `tx`, or replaces an effect's `job`. */
type Runnable<Extra> = Definition & { run(input: unknown, context: EffectContext & Extra): unknown }

/** Calls a definition's `run` with the job's input and context. */
export function runHandler<Extra extends object>(
  app: App,
  job: QueuedJob,
  definition: Runnable<NoInfer<Extra>>,
  extra: Extra,
  { scope, abandoned, permit }: Supervision,
): Promise<RunResult> {
  return traceRun(job, run, abandoned)

  async function run(): Promise<RunResult> {
    let input: unknown
    try {
      input = await inputOf(app, job, definition)
    } catch (error) {
      return resultOfBadInput(error)
    }

    const emitted = new EmittedEvents(app, job, definition)
    const followUps = new FollowUps(app, job)
    const schedules = new ScheduleChanges(app, job)
    const context = {
      emit: emitted.emit,
      submit: followUps.submit,
      schedule: schedules.schedule,
      unschedule: schedules.unschedule,
      job: infoOf(job),
      ...extra,
      // This is a getter because Node creates the signal on first use, and most handlers never use
      // it.
      get signal(): AbortSignal {
        return abandoned.signal
      },
    }
    try {
      permit?.noteStart()
      const result = await definition.run(input, context)
      return resultOfReturn(result, scope.refusals, {
        events: emitted.events,
        followUps: followUps.jobs,
        scheduleChanges: schedules.list,
      })
    } catch (error) {
      return resultOfThrow(error)
    } finally {
      emitted.close()
      followUps.close()
      schedules.close()
    }
  }
}

export function infoOf(job: QueuedJob): JobInfo {
  return {
    id: job.id,
    attempt: job.attempts + 1,
    caller: JSON.parse(job.callerJson),
    acceptedAt: new Date(job.acceptedAtMs),
    dueAt: new Date(job.tickAtMs ?? job.joinedAtMs),
  }
}

/**
 * Returns a job's input, upgraded to the current version. Throws a ProblemError if it is invalid.
 */
export function inputOf(app: App, job: QueuedJob, definition: Definition): Promise<unknown> {
  return job.version < definition.version
    ? upgradeInput(app, job, definition)
    : parseInput(definition.input, job.inputJson as string)
}

async function upgradeInput(app: App, job: QueuedJob, definition: Definition): Promise<unknown> {
  const raw = await definition.upgrade?.(JSON.parse(job.inputJson as string), job.version)
  const input = await parseInput(definition.input, encodeInput(raw))
  if (definition.effect?.keyless) return input
  // The job is queued under the keys that it was accepted with, and only those keys are leased.
  const isHeld = (key: string): boolean =>
    job.keys.includes(key) || job.keys.includes(canonicalKey(app, key))
  if ([definition.key(input)].flat().every(isHeld)) return input
  throw new ProblemError(
    'invalid_input',
    `Upgraded from version ${job.version}, the input names a key that the job was not accepted with.`,
  )
}

export function resultOfBadInput(error: unknown): RunResult {
  return error instanceof ProblemError
    ? { kind: 'non-retryable', code: 'invalid_input', reason: error.message }
    : { kind: 'threw', error }
}

export function resultOfReturn(
  result: unknown,
  [unreturned]: readonly Refusal[],
  output: Output,
): RunResult {
  if (isRefusal(result)) return { kind: 'refused', refusal: result }
  // A handler that writes `return` for `throw` must not commit.
  if (requestedWaitMs(result) !== undefined) return { kind: 'threw', error: result }
  if (!unreturned) return { kind: 'returned', result, ...output }
  const reason = `reject('${unreturned.code}') was called but not returned. Write \`return reject(…)\`.`
  return { kind: 'non-retryable', code: 'refusal_not_returned', reason }
}
