import { JobEndedError } from '#db'
import type { Ending } from '../rounds/verdict.ts'

export interface TimeLimit {
  limitMs: number
  /** Aborts for a lost lease or a cancel. */
  signal: AbortSignal
  /** Nothing that the work does from now on will be heard. */
  abandon(reason: unknown): void
}

/** Until the work ends or its time is up. Throws if the signal aborts. */
export async function withinLimit(
  { limitMs, signal, abandon }: TimeLimit,
  work: () => Promise<Ending>,
): Promise<Ending> {
  signal.throwIfAborted()
  let onAbort!: () => void
  let timer: NodeJS.Timeout | undefined
  try {
    return await new Promise<Ending>((resolve, reject) => {
      onAbort = () => {
        const isCancel = signal.reason instanceof JobEndedError
        abandon(isCancel ? new DOMException('The job was cancelled.', 'AbortError') : signal.reason)
        reject(signal.reason)
      }
      signal.addEventListener('abort', onAbort)
      timer = setTimeout(() => {
        abandon(new DOMException('The job ran out of time.', 'TimeoutError'))
        resolve({ kind: 'timed-out' })
      }, limitMs)
      work().then(resolve, reject)
    })
  } finally {
    clearTimeout(timer)
    signal.removeEventListener('abort', onAbort)
  }
}
