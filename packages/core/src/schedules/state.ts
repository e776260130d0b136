// The rules by which a schedule's state moves on, as pure functions.

import type { ScheduleRead, ScheduleState } from '@inturn/db'
import { isSameRecurrence, latestDue, nextDue } from './recurrence.ts'

const blank: ScheduleState = {
  definition: null,
  changedAtMs: 0,
  dueAtMs: null,
  wakeAtMs: null,
  paused: false,
  runRequestedAtMs: null,
  lastJobId: null,
  lastDueAtMs: null,
  problem: null,
}

/**
 * Applies the changes that were read. A change that keeps the recurrence also keeps the next due
 * time, so defining a schedule again neither delays nor repeats a tick.
 */
export function applyChanges({ state: stored, changes, changedTo }: ScheduleRead): ScheduleState {
  const state = { ...(stored ?? blank) }
  if (changes.length === 0) return state
  // A static schedule stays paused while it is removed, because a rollback may bring it back.
  const keepsPause = state.definition?.hash !== undefined
  let current = state.definition?.recurrence ?? null
  for (const { recurrence, changedAtMs } of changes) {
    if (!recurrence) {
      state.dueAtMs = null
      state.runRequestedAtMs = null
      state.paused &&= keepsPause
    } else if (!current || !isSameRecurrence(current, recurrence)) {
      // A change that committed late may be older than the last tick.
      state.dueAtMs = nextDue(recurrence, Math.max(changedAtMs, state.lastDueAtMs ?? 0))
    }
    current = recurrence
    state.changedAtMs = changedAtMs
  }
  return { ...state, definition: changedTo, problem: null }
}

export interface Tick {
  dueAtMs: number
  /** Whether an operator asked for this tick. */
  isRequested: boolean
}

/** Returns the tick that should run next, if one is due. */
export function findDueTick(state: ScheduleState, nowMs: number): Tick | undefined {
  const { definition, paused, dueAtMs, runRequestedAtMs } = state
  if (!definition) return undefined
  if (!paused && dueAtMs !== null && dueAtMs <= (runRequestedAtMs ?? nowMs)) {
    const skips = definition.missed === 'latest'
    return {
      dueAtMs: skips ? latestDue(definition.recurrence, dueAtMs, nowMs) : dueAtMs,
      isRequested: false,
    }
  }
  return runRequestedAtMs === null ? undefined : { dueAtMs: runRequestedAtMs, isRequested: true }
}

/** The next due time follows from the tick's own, so lateness never shifts the schedule. */
export function afterTick(state: ScheduleState, tick: Tick, jobId: string): ScheduleState {
  const ticked = { ...state, lastJobId: jobId, lastDueAtMs: tick.dueAtMs, problem: null }
  if (tick.isRequested) return { ...ticked, runRequestedAtMs: null }
  const { definition } = state
  return { ...ticked, dueAtMs: definition && nextDue(definition.recurrence, tick.dueAtMs) }
}

/** Moves the next due time past every tick that is due. */
export function skipMissed(state: ScheduleState, nowMs: number): ScheduleState {
  const { definition, dueAtMs } = state
  if (!definition || dueAtMs === null || dueAtMs > nowMs) return state
  const { recurrence } = definition
  return { ...state, dueAtMs: nextDue(recurrence, latestDue(recurrence, dueAtMs, nowMs)) }
}

const minRecheckMs = 100
const maxRecheckMs = 60_000

/**
 * Sets the time at which the timers look at the schedule again, or returns null if its row can go.
 * `pendingForMs` is the age of its pending tick, and `stuckForMs` says how long a due tick has failed
 * to become a job. A schedule that waits for either is checked less and less often.
 */
export function withWakeTime(
  state: ScheduleState,
  nowMs: number,
  pendingForMs: number | null,
  stuckForMs?: number,
): ScheduleState | null {
  const { definition, paused, dueAtMs, runRequestedAtMs } = state
  const waitedMs = pendingForMs ?? stuckForMs
  const recheckMs =
    waitedMs === undefined ? 0 : Math.min(Math.max(waitedMs / 4, minRecheckMs), maxRecheckMs)
  const earliestMs = nowMs + Math.ceil(recheckMs)
  const wakeMs = runRequestedAtMs ?? (paused ? null : dueAtMs)
  if (wakeMs !== null) return { ...state, wakeAtMs: Math.max(wakeMs, earliestMs) }
  // The row of a static schedule that never fires again stays, or workers would declare it anew.
  if (paused || definition?.hash) return { ...state, wakeAtMs: null }
  // The row outlives its last tick, so that a new schedule with this id cannot overlap that tick.
  return pendingForMs === null ? null : { ...state, wakeAtMs: earliestMs }
}
