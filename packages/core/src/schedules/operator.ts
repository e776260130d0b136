// What operators can see and do about schedules. Changes that the timers have not applied yet are
// applied here too, so every answer is current even while no worker runs.

import { isDeepStrictEqual } from 'node:util'
import { type JobStatus, ProblemError } from '@inturn/client'
import {
  type Actor,
  appendChanges,
  byCode,
  type NewAction,
  type Pool,
  readSchedule,
  readSchedulePage,
  recordAction,
  runAllPinned,
  type ScheduleDefinition,
  type ScheduleRead,
  type ScheduleState,
  writeSchedules,
} from '@inturn/db'
import { checkScheduleId } from '../definitions/schedule.ts'
import { checkScheduleQuery, type ScheduleQuery } from '../operations/queries.ts'
import { hidePasswords } from '../telemetry/log.ts'
import { applyChanges, skipMissed, withWakeTime } from './state.ts'

export const scheduleStatuses = ['active', 'paused', 'stuck', 'finished'] as const

export interface ScheduleView {
  id: string
  /** A stuck schedule has a due tick that cannot become a job, for the reason in `problem`. */
  status: (typeof scheduleStatuses)[number]
  /** Whether `defineApp` declares the schedule. */
  static: boolean
  mutation: string
  version: number
  input: unknown
  callerId: string
  cron: string | null
  timeZone: string | null
  everyMs: number | null
  missed: 'all' | 'latest'
  /** This is in the past while the schedule is behind. */
  nextDueAt: string | null
  /** When an operator asked for a run that has not become a job yet. */
  runRequestedAt: string | null
  /** Its status is null once the job has been pruned. */
  lastTick: { jobId: string; dueAt: string; status: JobStatus | null } | null
  problem: string | null
}

type DefinedState = ScheduleState & { definition: ScheduleDefinition }

/** An action tries this often, because the timers may write the schedule between its read and write. */
const maxTries = 50

export class ScheduleOperator {
  readonly #pool: Pool

  constructor(pool: Pool) {
    this.#pool = pool
  }

  /** Lists schedules by id. A page may be short, so only a `next` of null marks the end. */
  async list(
    query: ScheduleQuery = {},
  ): Promise<{ schedules: ScheduleView[]; next: string | null }> {
    const { cursor = '', prefix = '', status, limit } = checkScheduleQuery(query)
    const page = await readSchedulePage(this.#pool, { after: cursor, prefix, status, limit })
    const schedules = page
      .flatMap((read) => {
        const state = applyChanges(read)
        return isDefined(state) ? viewOf(read, state) : []
      })
      .filter((view) => status === undefined || view.status === status)
    const last = page[limit - 1]
    return { schedules, next: last ? Buffer.from(last.id).toString('base64url') : null }
  }

  async get(id: string): Promise<ScheduleView> {
    const { read, state } = await this.#find(id)
    return viewOf(read, state)
  }

  /** Stops a schedule's ticks. A tick that is already a job still runs. */
  pause(id: string, by: Actor = byCode): Promise<ScheduleView> {
    return this.#change({ name: 'schedule.pause', target: id, by }, (state) => ({
      ...state,
      paused: true,
    }))
  }

  /** The ticks that fell due during the pause run as `missed` says, unless they are skipped. */
  resume(
    id: string,
    options: { skipMissed?: boolean | undefined } = {},
    by: Actor = byCode,
  ): Promise<ScheduleView> {
    const detail = options.skipMissed ? { skipMissed: true } : {}
    return this.#change({ name: 'schedule.resume', target: id, detail, by }, (state, nowMs) => ({
      ...(options.skipMissed ? skipMissed(state, nowMs) : state),
      paused: false,
    }))
  }

  /**
   * Asks for one extra tick, even of a paused schedule. It becomes a job once the earlier ticks have
   * ended. Until then, asking again changes nothing.
   */
  run(id: string, by: Actor = byCode): Promise<ScheduleView> {
    return this.#change({ name: 'schedule.run', target: id, by }, (state, nowMs) => ({
      ...state,
      runRequestedAtMs: state.runRequestedAtMs ?? nowMs,
    }))
  }

  /** Does what `unschedule` does, and returns the schedule as it was. */
  async remove(id: string, by: Actor = byCode): Promise<ScheduleView> {
    const schedule = await this.get(id)
    if (schedule.static) {
      const detail = 'defineApp() declares this schedule, so only a deploy can remove it. Pause it.'
      throw new ProblemError('forbidden', detail)
    }
    await runAllPinned(this.#pool, [
      appendChanges(this.#pool, [{ id, definition: null }]),
      recordAction(this.#pool, { name: 'schedule.remove', target: id, by }),
    ])
    return schedule
  }

  async #change(
    action: NewAction & { target: string },
    change: (state: ScheduleState, nowMs: number) => ScheduleState,
  ): Promise<ScheduleView> {
    for (let tries = 0; tries < maxTries; tries++) {
      const { read, state, nowMs } = await this.#find(action.target)
      const changed = change(state, nowMs)
      const write = { read, state: withWakeTime(changed, nowMs, read.pendingForMs) }
      const toRecord = isDeepStrictEqual(changed, state) ? undefined : action
      if (await writeSchedules(this.#pool, [write], toRecord))
        return viewOf(read, changed as DefinedState)
    }
    throw new ProblemError('unavailable', 'The schedule kept changing meanwhile. Try again.')
  }

  async #find(id: string): Promise<{ read: ScheduleRead; state: DefinedState; nowMs: number }> {
    checkScheduleId(id)
    const { schedules, nowMs } = await readSchedule(this.#pool, id)
    const read = schedules[0] as ScheduleRead
    const state = applyChanges(read)
    if (isDefined(state)) return { read, state, nowMs }
    throw new ProblemError('unknown_schedule', 'No schedule has this id.')
  }
}

function isDefined(state: ScheduleState): state is DefinedState {
  return state.definition !== null
}

function viewOf({ id, lastStatus }: ScheduleRead, state: DefinedState): ScheduleView {
  const { definition, lastJobId, lastDueAtMs, problem } = state
  const { mutation, version, callerId, missed } = definition
  const timeOf = (ms: number | null): string | null =>
    ms === null ? null : new Date(ms).toISOString()
  return {
    ...{ id, status: statusOf(state), static: definition.hash !== undefined, mutation, version },
    ...{ input: JSON.parse(definition.inputJson), callerId },
    ...{ cron: null, timeZone: null, everyMs: null, ...definition.recurrence, missed },
    nextDueAt: timeOf(state.dueAtMs),
    runRequestedAt: timeOf(state.runRequestedAtMs),
    lastTick: lastJobId
      ? { jobId: lastJobId, dueAt: timeOf(lastDueAtMs) as string, status: lastStatus }
      : null,
    problem: problem && hidePasswords(problem),
  }
}

function statusOf({ paused, problem, dueAtMs }: ScheduleState): ScheduleView['status'] {
  if (paused) return 'paused'
  if (problem) return 'stuck'
  return dueAtMs === null ? 'finished' : 'active'
}
