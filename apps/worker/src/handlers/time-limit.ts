import { performance } from 'node:perf_hooks'
import { JobEndedError } from '#db'
import type { Ending } from '../rounds/verdict.ts'

export interface Allowance {
  limitMs: number
  /** The time is also up once the event loop has been idle for this long in all. */
  idleLimitMs?: number
}

export interface TimeLimit extends Allowance {
  /** Aborts for a lost lease or a cancel. */
  signal: AbortSignal
  /** Nothing that the work does from now on will be heard. */
  abandon(reason: unknown): void
}

/** Until the work ends or its time is up. Throws if the signal aborts. */
export async function withinLimit(
  { signal, abandon, ...allowance }: TimeLimit,
  work: () => Promise<Ending>,
): Promise<Ending> {
  signal.throwIfAborted()
  let onAbort!: () => void
  let stopTimer!: () => void
  try {
    return await new Promise<Ending>((resolve, reject) => {
      onAbort = () => {
        const isCancel = signal.reason instanceof JobEndedError
        abandon(isCancel ? new DOMException('The job was cancelled.', 'AbortError') : signal.reason)
        reject(signal.reason)
      }
      signal.addEventListener('abort', onAbort)
      stopTimer = whenSpent(allowance, () => {
        abandon(new DOMException('The job ran out of time.', 'TimeoutError'))
        resolve({ kind: 'timed-out' })
      })
      work().then(resolve, reject)
    })
  } finally {
    stopTimer()
    signal.removeEventListener('abort', onAbort)
  }
}

/** Returns a function that stops the timers. */
function whenSpent({ limitMs, idleLimitMs }: Allowance, onSpent: () => void): () => void {
  const timer = setTimeout(onSpent, limitMs)
  if (idleLimitMs === undefined) return () => clearTimeout(timer)

  const spentAt = performance.nodeTiming.idleTime + idleLimitMs
  const look = (): void => {
    const leftMs = spentAt - performance.nodeTiming.idleTime
    if (leftMs > 0) idleTimer = setTimeout(look, leftMs)
    else onSpent()
  }
  let idleTimer = setTimeout(look, idleLimitMs)
  return () => {
    clearTimeout(timer)
    clearTimeout(idleTimer)
  }
}
