// Turns the ticks that are due into jobs. `step` shows the whole of it.

import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import {
  DeadlineCursor,
  findFirstWake,
  maxChangesPerRead,
  type NewJob,
  readWoken,
  type ScheduleChange,
  type ScheduleDefinition,
  type ScheduleRead,
  type ScheduleState,
  type ScheduleWrite,
  writeSchedules,
} from '@inturn/db'
import { type App, findDefinition } from '../definitions/app.ts'
import { buildJob } from '../intake/prepare-job.ts'
import { encodeInput, parseInput } from '../jobs/encoding.ts'
import { deriveId } from '../jobs/identity.ts'
import type { Stores } from '../stores/stores.ts'
import { afterTick, applyChanges, findDueTick, type Tick, withWakeTime } from './state.ts'

export const schedulesPerStep = 250

/** The app's schema and `upgrade` may be async. One that hangs delays a step by this long. */
const parseTimeoutMs = 2_000
const maxProblemLength = 500

export interface StepResult {
  /** Whether more schedules may be waiting. */
  isBehind: boolean
  /** The sequence numbers of the new jobs. */
  seqs: number[]
}

export class Ticker {
  readonly #app: App
  readonly #stores: Stores
  readonly #hashes: ReadonlyMap<string, string | undefined>
  readonly #cursor: DeadlineCursor
  readonly #unreadable = new Set<string>()

  /** `declared` holds the app's static schedules. */
  constructor(app: App, stores: Stores, declared: readonly ScheduleChange[]) {
    this.#app = app
    this.#stores = stores
    this.#hashes = new Map(declared.map(({ id, definition }) => [id, definition?.hash]))
    this.#cursor = new DeadlineCursor((...search) => findFirstWake(stores.pool, ...search))
  }

  /** Moves one batch of schedules on. With `fromStart`, it also finds at once what committed late. */
  async step({ fromStart = false }: { fromStart?: boolean } = {}): Promise<StepResult> {
    const { pool, turns } = this.#stores
    const fromMs = fromStart ? 0 : await this.#cursor.advance()
    if (fromMs === undefined) return { isBehind: false, seqs: [] }
    const { schedules, nowMs } = await readWoken(pool, fromMs, schedulesPerStep)
    if (schedules.length === 0) return { isBehind: false, seqs: [] }

    const planned = new AbortController()
    const timeout = sleep(parseTimeoutMs, undefined, { signal: planned.signal }).catch(() => {})
    const plans = await Promise.all(schedules.map((read) => this.#plan(read, nowMs, timeout)))
    planned.abort()
    const writes = plans.filter((plan) => plan !== undefined)
    if (writes.length === 0) return { isBehind: false, seqs: [] }

    const inserted = await writeSchedules(pool, writes)
    if (!inserted) return { isBehind: true, seqs: [] }
    const keysOf = new Map(writes.map(({ tick }) => [tick?.id, tick?.keys]))
    turns.sendForJobs(inserted.map((job) => ({ ...job, keys: keysOf.get(job.id) ?? [] })))
    for (const write of writes) this.#report(write)
    const handled = writes.reduce((sum, { read }) => sum + Math.max(read.changes.length, 1), 0)
    return { isBehind: handled >= schedulesPerStep, seqs: inserted.map(({ seq }) => seq) }
  }

  async #plan(
    read: ScheduleRead,
    nowMs: number,
    timeout: Promise<void>,
  ): Promise<ScheduleWrite | undefined> {
    const { id, pendingForMs, changes } = read
    const state = this.#applyChanges(read)
    if (!state) return undefined
    try {
      const mustWait = pendingForMs !== null || changes.length === maxChangesPerRead
      const tick = mustWait ? undefined : findDueTick(state, nowMs)
      const { definition } = state
      if (!tick || !definition) return { read, state: withWakeTime(state, nowMs, pendingForMs) }
      // Another release's static schedule is left to that release's workers.
      if (definition.hash && definition.hash !== this.#hashes.get(id)) {
        return { read, state: withWakeTime(state, nowMs, null, nowMs - tick.dueAtMs) }
      }
      const job = await Promise.race([this.#buildTick(id, definition, tick), timeout])
      if (!job) throw new Error(`Parsing the input took over ${parseTimeoutMs} ms.`)
      const ticked = { ...state, definition: { ...definition, keys: job.keys } }
      return { read, tick: job, state: withWakeTime(afterTick(ticked, tick, job.id), nowMs, 0) }
    } catch (error) {
      // The tick stays due, so that it runs once a worker can build it.
      const stuckForMs = nowMs - (state.runRequestedAtMs ?? state.dueAtMs ?? nowMs)
      const held = { ...state, problem: describeProblem(error) }
      return { read, state: withWakeTime(held, nowMs, pendingForMs, stuckForMs) }
    }
  }

  /** A change in a time zone that this version of Node lacks is left for another worker. */
  #applyChanges(read: ScheduleRead): ScheduleState | undefined {
    try {
      return applyChanges(read)
    } catch (error) {
      const fields = { schedule: read.id, reason: describeProblem(error) }
      if (!this.#unreadable.has(read.id)) {
        this.#stores.logger.error(fields, "This worker cannot read a schedule's timing")
      }
      this.#unreadable.add(read.id)
      return undefined
    }
  }

  /** Builds a tick's job with this worker's code, because a release may have changed `key()`. */
  async #buildTick(scheduleId: string, stored: ScheduleDefinition, tick: Tick): Promise<NewJob> {
    const { mutation, version } = stored
    const definition = findDefinition(this.#app, mutation)
    if (!definition || definition.version < version) {
      throw new Error(`A worker has no version ${version} of the mutation ${mutation}.`)
    }
    const inputJson =
      version < definition.version
        ? encodeInput(await definition.upgrade?.(JSON.parse(stored.inputJson), version))
        : stored.inputJson
    const input = await parseInput(definition.input, inputJson)
    // All ticks have the same input, and none of them is a repeat.
    const plain = { ...definition, dedupeWindowMs: 0 }
    delete plain.dedupeBy
    delete plain.dedupeScope
    const job = buildJob(this.#app, plain, { mutation }, { input, inputJson }, stored)
    const id = deriveId(tick.isRequested ? 'run' : 'tick', scheduleId, String(tick.dueAtMs))
    return { ...job, id, tickAtMs: tick.dueAtMs }
  }

  #report({ read, state, tick }: ScheduleWrite): void {
    const { metrics, logger } = this.#stores
    if (tick) metrics.submitted(tick.mutation, false)
    if (!state?.problem || state.problem === read.state?.problem) return
    // The problem itself is not logged, because it may quote the input.
    logger.error(
      { schedule: read.id, mutation: state.definition?.mutation },
      'A tick cannot become a job, and waits. `inturn schedules show` says why',
    )
  }
}

function describeProblem(error: unknown): string {
  const message = error instanceof Error ? String(error.message) : 'The app threw a non-Error.'
  const text =
    error instanceof ProblemError ? `The stored input is no longer valid (${message}).` : message
  return text.slice(0, maxProblemLength).toWellFormed().replaceAll('\0', '\uFFFD') || 'Error'
}
