import type { Ending } from '../verdict.ts'

export interface TimeLimit {
  limitMs: number
  leaseSignal: AbortSignal
  /** Nothing that the work does from now on will be heard. */
  abandon(reason: unknown): void
}

/** Until the work ends or its time is up. Throws if the lease is lost. */
export async function withinLimit(
  { limitMs, leaseSignal, abandon }: TimeLimit,
  work: () => Promise<Ending>,
): Promise<Ending> {
  leaseSignal.throwIfAborted()
  let onLeaseLost!: () => void
  let timer: NodeJS.Timeout | undefined
  try {
    return await new Promise<Ending>((resolve, reject) => {
      onLeaseLost = () => {
        abandon(leaseSignal.reason)
        reject(leaseSignal.reason)
      }
      leaseSignal.addEventListener('abort', onLeaseLost)
      timer = setTimeout(() => {
        abandon(new DOMException('The job ran out of time.', 'TimeoutError'))
        resolve({ kind: 'timed-out' })
      }, limitMs)
      work().then(resolve, reject)
    })
  } finally {
    clearTimeout(timer)
    leaseSignal.removeEventListener('abort', onLeaseLost)
  }
}
