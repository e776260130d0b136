// Runs the mutations' `onEnd`. Postgres records a call when a job ends, whichever process ends it.
// A worker claims some calls, runs them, and stores their follow-ups. It needs no lease, because
// running a call twice does no harm, and only one worker can store its result.

import { setTimeout as sleep } from 'node:timers/promises'
import {
  type App,
  type Definition,
  findDefinition,
  matchRepeats,
  namesWithOnEnd,
  type Stores,
} from '@inturn/core'
import {
  claimOnEndCalls,
  completeOnEndCalls,
  isUnreachable,
  type NewJob,
  type OnEndCall,
  type OnEndFailure,
  recordOnEndFailures,
  registerOnEnd,
  unregisterOnEnd,
} from '@inturn/db'
import { callOnEnd } from '../executor/on-end.ts'
import { describeFailure } from '../executor/outcome.ts'
import type { Reporter } from '../reporting/reporter.ts'
import type { Slots } from '../scheduler/slots.ts'

/** A worker learns at once of the jobs that it ends itself, and polls for the others. */
const pollMs = 250
/** After a round that found calls, the worker waits this long, so that more calls share the next. */
const lingerMs = 10
const maxCallsPerClaim = 100
const maxBytesPerClaim = 2 * 1024 * 1024
/** A call whose input takes longer than this to upgrade and parse is stored without the others. */
const slowCallMs = 100
const firstRetryMs = 1_000
const maxRetryMs = 5 * 60_000
/** A call that keeps killing workers is tried this rarely in the end. */
const maxHoldMs = 60 * 60_000

/** An ordinary search starts this far in the past, which leaves a job's transaction time to commit. */
const marginMs = 2_000
/** After a search from the start, the next one waits this many times as long as that one took. */
const idleFactor = 9

const registerEveryMs = 60_000
/** An `onEnd` that no process has had for this long was removed, and not just rolled back. */
const removedAfterMs = 7 * 24 * 60 * 60_000

export interface OnEndParts {
  app: App
  stores: Stores
  reporter: Reporter
  slots: Slots
  leaseMs: number
}

type CallResult = { call: OnEndCall } & ({ followUps: NewJob[] } | { error: unknown })
type Succeeded = Extract<CallResult, { followUps: NewJob[] }>

export class OnEndRunner {
  readonly #parts: OnEndParts
  /** The version of each mutation that has an `onEnd`. */
  readonly #versions: Record<string, number>
  #woken = new AbortController()
  #fromMs = 0
  #searchFromStartAt = 0

  constructor(parts: OnEndParts) {
    const { app } = parts
    this.#parts = parts
    this.#versions = Object.fromEntries(
      namesWithOnEnd(app).map((name) => [name, (findDefinition(app, name) as Definition).version]),
    )
  }

  /** Resolves once the worker has stopped, and has stored the calls that it was running. */
  async run(stopped: AbortSignal): Promise<void> {
    void this.#keepRegistered(stopped)
    if (Object.keys(this.#versions).length === 0) return
    const { reporter, slots } = this.#parts
    reporter.onJobEnded = (mutation) => {
      if (Object.hasOwn(this.#versions, mutation)) this.#woken.abort()
    }
    stopped.addEventListener('abort', () => this.#woken.abort())
    while (!stopped.aborted) {
      this.#woken = new AbortController()
      try {
        // A job that runs alone would be blamed if a call killed the process.
        if (!slots.isRunningJobAlone && (await this.#runSome())) continue
      } catch (error) {
        if (!stopped.aborted) reporter.fault(error)
      }
      await sleep(pollMs, null, { signal: this.#woken.signal }).catch(() => {})
    }
  }

  /** Returns false if no call was due. */
  async #runSome(): Promise<boolean> {
    const { app, reporter } = this.#parts
    const calls = await this.#claim()
    if (calls.length === 0) return false

    const running = calls.map((call) =>
      callOnEnd(app, call, (error) => reporter.lateError(call, error)).then(
        (followUps): CallResult => ({ call, followUps }),
        (error: unknown): CallResult => ({ call, error }),
      ),
    )
    const tooSlow = sleep(slowCallMs, undefined, { ref: false })
    const quick = await Promise.all(running.map((result) => Promise.race([result, tooSlow])))
    for (const slow of running.filter((_, index) => !quick[index])) {
      slow.then((result) => this.#store([result])).catch((error) => reporter.fault(error))
    }
    await this.#store(quick.filter((result) => result !== undefined))
    if (calls.length < maxCallsPerClaim) await sleep(lingerMs)
    return true
  }

  /**
   * Each finished call leaves dead index entries, which a search from the start must visit while
   * another session holds a snapshot. Such searches therefore get a tenth of the time at most.
   */
  async #claim(): Promise<OnEndCall[]> {
    const { stores, reporter, leaseMs } = this.#parts
    const startedAt = performance.now()
    const isFromStart = startedAt >= this.#searchFromStartAt
    const { calls, wasInterrupted, firstMs, nowMs } = await claimOnEndCalls(stores.pool, {
      versions: this.#versions,
      fromMs: isFromStart ? 0 : this.#fromMs,
      maxCalls: maxCallsPerClaim,
      maxBytes: maxBytesPerClaim,
      holdMs: leaseMs,
      maxHoldMs,
    })
    this.#fromMs = Math.min(firstMs, nowMs - marginMs)
    const now = performance.now()
    if (isFromStart) this.#searchFromStartAt = now + idleFactor * (now - startedAt)
    if (wasInterrupted && calls[0]) reporter.onEndInterrupted(calls[0])
    return calls
  }

  async #store(results: CallResult[]): Promise<void> {
    const { stores, reporter } = this.#parts
    const failed = [
      ...results.filter((result) => 'error' in result),
      ...(await this.#complete(results.filter((result) => 'followUps' in result))),
    ]
    if (failed.length === 0) return
    const failures = failed.map(({ call, error }): OnEndFailure => {
      const retryInMs = Math.min(firstRetryMs * 2 ** call.failures, maxRetryMs)
      reporter.onEndFailed(call, error, retryInMs)
      return { call, failure: describeFailure(error), retryInMs }
    })
    await recordOnEndFailures(stores.pool, failures)
  }

  /** Returns the calls whose follow-ups Postgres refused. It finds them by halving the batch. */
  async #complete(results: Succeeded[]): Promise<{ call: OnEndCall; error: unknown }[]> {
    if (!results[0]) return []
    const { app, stores, reporter } = this.#parts
    const calls = results.map(({ call }) => call)
    const followUps = results.flatMap((result) => result.followUps)
    try {
      await matchRepeats(app, stores.pool, followUps)
      const inserted = await completeOnEndCalls(stores.pool, calls, followUps)
      if (inserted) reporter.storedFollowUps(followUps, inserted)
      if (inserted || results.length === 1) return []
    } catch (error) {
      if (isUnreachable(error)) throw error
      if (results.length === 1) return [{ call: results[0].call, error }]
    }
    const half = results.length >> 1
    return [
      ...(await this.#complete(results.slice(0, half))),
      ...(await this.#complete(results.slice(half))),
    ]
  }

  /**
   * Tells Postgres which mutations still have an `onEnd`. A worker whose mutation has none may just
   * be older than the others, so it drops the calls only when nobody has had one for a long time.
   */
  async #keepRegistered(stopped: AbortSignal): Promise<void> {
    const { app, stores, reporter } = this.#parts
    const names = Object.keys(this.#versions)
    const others = Object.keys(app.mutations).filter((name) => !names.includes(name))
    do {
      try {
        await registerOnEnd(stores.pool, names)
        for (const dropped of await unregisterOnEnd(stores.pool, others, removedAfterMs)) {
          stores.logger.warn(
            dropped,
            'No process has had the onEnd of this mutation for 7 days, so its calls were dropped',
          )
        }
      } catch (error) {
        if (!stopped.aborted) reporter.fault(error)
      }
    } while (await sleep(registerEveryMs, true, { signal: stopped }).catch(() => false))
  }
}
