import { performance } from 'node:perf_hooks'
import { type HandlerScope, isRefusal, runInScope } from '@inturn/core'
import { JobChangedError, type QueuedJob } from '@inturn/db'
import type { Execution } from './batch.ts'
import type { RunResult } from './outcome.ts'

// Runs the app's code under a time limit. That code may hang, throw any value, or leave promises
// running, and the worker must survive all of these.

export interface TimeLimit {
  limitMs: number
  /** The time is also up once the event loop has been idle for this long in all. */
  idleLimitMs?: number | undefined
  /** Called when the worker stops waiting for the code, and will ignore whatever it does next. */
  onAbandon?(): void
}

export interface Supervision {
  scope: HandlerScope
  /** Aborts when the worker stops waiting for the code. */
  abandoned: AbortController
  permit: Execution['permit']
}

/** Runs the app's code until it ends or its time is up. Throws if the execution's signal aborts. */
export async function supervise(
  { signal, reporter, permit }: Pick<Execution, 'signal' | 'reporter' | 'permit'>,
  job: QueuedJob,
  limit: TimeLimit,
  work: (supervision: Supervision) => Promise<RunResult>,
): Promise<RunResult> {
  signal.throwIfAborted()
  let resolve!: (result: RunResult) => void
  let reject!: (reason: unknown) => void
  const promise = new Promise<RunResult>((...settlers) => {
    ;[resolve, reject] = settlers
  })
  const abandoned = new AbortController()
  let hasEnded = false
  const abandon = (reason: unknown): void => {
    hasEnded = true
    limit.onAbandon?.()
    abandoned.abort(reason)
  }
  const abandonOnAbort = (): void => {
    const isCancel = signal.reason instanceof JobChangedError
    abandon(isCancel ? new DOMException('The job was cancelled.', 'AbortError') : signal.reason)
    reject(signal.reason)
  }
  const onUnhandled = (error: unknown): void => {
    if (hasEnded) {
      reporter.lateError(job, error)
    } else {
      abandon(new DOMException('A promise that was not awaited was rejected.', 'AbortError'))
      resolve({ kind: 'threw', error })
    }
  }
  signal.addEventListener('abort', abandonOnAbort)
  const stopTimers = whenTimeIsUp(limit, () => {
    abandon(new DOMException('The job ran out of time.', 'TimeoutError'))
    resolve({ kind: 'timed-out' })
  })

  const scope = { refusals: [], onUnhandled }
  const running = runInScope(scope, () => work({ scope, abandoned, permit }))
  running.then(resolve, (error: unknown) => resolve(resultOfThrow(error)))
  permit?.watch(running)
  try {
    return await promise
  } finally {
    hasEnded = true
    stopTimers()
    signal.removeEventListener('abort', abandonOnAbort)
  }
}

export function resultOfThrow(error: unknown): RunResult {
  try {
    if (isRefusal(error)) return { kind: 'refused', refusal: error }
  } catch {
    // A proxy can throw when it is asked for a property.
  }
  return { kind: 'threw', error }
}

/** Returns a function that stops the timers. */
function whenTimeIsUp({ limitMs, idleLimitMs }: TimeLimit, onTimeUp: () => void): () => void {
  const timer = setTimeout(onTimeUp, limitMs)
  if (idleLimitMs === undefined) return () => clearTimeout(timer)

  const spentAt = performance.nodeTiming.idleTime + idleLimitMs
  const check = (): void => {
    const leftMs = spentAt - performance.nodeTiming.idleTime
    if (leftMs > 0) idleTimer = setTimeout(check, leftMs)
    else onTimeUp()
  }
  let idleTimer = setTimeout(check, idleLimitMs)
  return () => {
    clearTimeout(timer)
    clearTimeout(idleTimer)
  }
}
