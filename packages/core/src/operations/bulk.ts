import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import {
  type Actor,
  type BulkRun,
  bulkActions,
  byCode,
  createBulkRun,
  isUnreachable,
  listBulkRuns,
  maxUnstartedMinutes,
  type Pool,
  readBulkRun,
  startBulkRun,
  stopBulkRun,
} from '@inturn/db'
import { z } from 'zod'
import type { App } from '../definitions/app.ts'
import { freshId, isJobId } from '../jobs/identity.ts'
import { watchedKey } from '../jobs/keys.ts'
import type { Stores } from '../stores/stores.ts'
import { BulkRunner } from './bulk-runner.ts'
import { resolveFilter } from './job-search.ts'
import { check, checkJobFilter, type JobFilter } from './queries.ts'

export interface BulkView extends Pick<BulkRun, 'id' | 'action' | 'filter' | 'status'> {
  /** How many jobs were counted. It grows while the status is `counting`. */
  total: number
  /** How many jobs the run has retried or cancelled. */
  done: number
  /** How many it has left alone, because they had changed since the count, or were running. */
  skipped: number
  /** True while the run waits for another process to continue it. */
  stalled: boolean
  createdAt: string
  startedAt: string | null
  endedAt: string | null
}

export type BulkRequest = JobFilter & { action: BulkRun['action'] }

/** A process looks this often for a run whose own process has died. */
export const continueBulkRunsEveryMs = 5_000
/** A count or a start waits this long for its end, so that a small run needs no second request. */
const waitMs = 1_000
const pollMs = 250

const actionSchema = z.looseObject({ action: z.enum(bulkActions) })
const statusOfAction = { retry: 'failed', cancel: 'pending' } as const

/** Retries or cancels all jobs that match a filter: `count` finds them, and `start` acts on those. */
export class BulkOperator {
  readonly #app: App
  readonly #pool: Pool
  readonly #stores: Stores
  readonly #runner: BulkRunner
  #timer: NodeJS.Timeout | undefined

  constructor(app: App, pool: Pool, stores: Stores) {
    this.#app = app
    this.#pool = pool
    this.#stores = stores
    this.#runner = new BulkRunner(pool, stores)
  }

  /** Creates a run and counts its jobs, which changes none of them. A long count goes on afterwards. */
  async count(request: BulkRequest): Promise<BulkView> {
    const { action, ...given } = check(actionSchema, request)
    const { status = statusOfAction[action], key, ...rest } = checkJobFilter(given as JobFilter)
    if (status !== statusOfAction[action]) {
      const detail = `A bulk ${action} applies only to ${statusOfAction[action]} jobs.`
      throw new ProblemError('invalid_request', detail)
    }
    // The filter is stored, and `forget` could not tell whose idempotency key it holds.
    if (rest.idempotencyKey !== undefined) {
      const detail = 'A bulk run takes no idempotency key. Act on that job by its id.'
      throw new ProblemError('invalid_request', detail)
    }
    const filter = { ...rest, status, key: key === undefined ? key : watchedKey(this.#app, key) }
    // This refuses a filter that cannot be searched for, before a run exists.
    await resolveFilter(this.#pool, filter)
    return await this.#drive(await createBulkRun(this.#pool, { id: freshId(), action, filter }))
  }

  /** Starts a counted run. Starting it again changes nothing. */
  async start(id: string, by: Actor = byCode): Promise<BulkView> {
    const run = await this.#find(id)
    if (run.status === 'counting') {
      throw new ProblemError('invalid_request', 'The run is still counting. Start it afterwards.')
    }
    const started = await startBulkRun(this.#pool, run, by)
    const view = await (started ? this.#drive(started) : this.get(id))
    if (view.startedAt) return view
    throw new ProblemError(
      'too_late',
      'The run was stopped before its start. Count the jobs again.',
    )
  }

  /** Stops a run for good. What it has done stays done. */
  async stop(id: string, by: Actor = byCode): Promise<BulkView> {
    await stopBulkRun(this.#pool, (await this.#find(id)).id, by)
    return await this.get(id)
  }

  async get(id: string): Promise<BulkView> {
    return viewOf(await this.#find(id))
  }

  /** Lists the latest runs that were started, newest first. */
  async list(): Promise<BulkView[]> {
    return (await listBulkRuns(this.#pool)).map(viewOf)
  }

  /** Waits until a run is neither counting nor running, and continues it if it stalls. */
  async wait(id: string, onProgress?: (run: BulkView) => void): Promise<BulkView> {
    for (;;) {
      const run = await this.get(id)
      if (run.status !== 'counting' && run.status !== 'running') return run
      onProgress?.(run)
      await (run.stalled ? this.#runner.continueStalled() : sleep(pollMs))
    }
  }

  /** Makes this process continue stalled runs, until it is closed. */
  continueStalledRuns(): void {
    const look = (): void => void this.#runner.continueStalled().catch(this.#report)
    this.#timer ??= setInterval(look, continueBulkRunsEveryMs).unref()
  }

  async close(): Promise<void> {
    clearInterval(this.#timer)
    await this.#runner.close()
  }

  async #drive(run: BulkRun): Promise<BulkView> {
    const driving = this.#runner.drive(run).catch(this.#report)
    await Promise.race([driving, sleep(waitMs, undefined, { ref: false })])
    return await this.get(run.id)
  }

  readonly #report = (error: unknown): void => {
    if (isUnreachable(error)) return
    this.#stores.logger.error(
      { err: error },
      'A step of a bulk run failed, and will be tried again.',
    )
  }

  async #find(id: string): Promise<BulkRun> {
    const run = isJobId(id) ? await readBulkRun(this.#pool, id) : undefined
    if (run) return run
    const detail = `No bulk run has this id. A count is kept for at most ${maxUnstartedMinutes} minutes.`
    throw new ProblemError('not_found', detail)
  }
}

function viewOf(run: BulkRun): BulkView {
  const { id, action, filter, status, total, remaining, done } = run
  const hasEnded = status === 'done' || status === 'stopped'
  return {
    ...{ id, action, filter, status, total, done },
    // A cancel counts as done a moment before its batch counts as reached.
    skipped: Math.max(0, total - remaining - done),
    stalled: run.isStalled,
    createdAt: run.createdAt.toISOString(),
    startedAt: run.startedAt?.toISOString() ?? null,
    endedAt: hasEnded ? run.touchedAt.toISOString() : null,
  }
}
