import { batched } from '#core'
import { JobEndedError, type Pool, readJobs, type StoredJob } from '#db'

const lookEveryMs = 250

export interface Watched extends Disposable {
  /** Aborts with the lease, or with JobEndedError once the job has been cancelled. */
  signal: AbortSignal
}

/** Asks Postgres whether long-running jobs were cancelled, so that a hung one can be got rid of. */
export class CancelWatch {
  readonly #read: (id: string) => Promise<StoredJob | undefined>

  constructor(pool: Pool) {
    this.#read = batched((ids) => readJobs(pool, ids), { maxInFlight: 1, maxWeight: 1_000 })
  }

  watch(id: string, leaseSignal: AbortSignal): Watched {
    const stop = new AbortController()
    const onLeaseLost = (): void => stop.abort(leaseSignal.reason)
    if (leaseSignal.aborted) onLeaseLost()
    leaseSignal.addEventListener('abort', onLeaseLost)
    // A timer that has been cleared cannot be refreshed.
    const timer = setTimeout(async () => {
      const job = await this.#read(id).catch(() => undefined)
      if (job?.status === 'cancelled') stop.abort(new JobEndedError())
      else timer.refresh()
    }, lookEveryMs)
    return {
      signal: stop.signal,
      [Symbol.dispose]() {
        clearTimeout(timer)
        leaseSignal.removeEventListener('abort', onLeaseLost)
      },
    }
  }
}
