import { batched } from '@inturn/core'
import {
  JobChangedError,
  type JobTransaction,
  type Pool,
  type QueuedJob,
  readBackendState,
  readJobs,
  type StoredJob,
} from '@inturn/db'
import type { Batch } from './batch.ts'

const checkEveryMs = 250
/** This minimum keeps a short lease from making a slow reply look like a dead connection. */
const minSilenceMs = 1_000

export interface Monitored extends Disposable {
  signal: AbortSignal
}

/**
 * Watches long transactions from another connection. It aborts a transaction if its job was
 * cancelled, or if the connection seems dead: the worker has waited for a reply for most of a
 * lease, and Postgres is not working on one.
 */
export class TransactionMonitor {
  readonly #pool: Pool
  readonly #silenceMs: number
  readonly #readJob: (id: string) => Promise<StoredJob | undefined>

  constructor(pool: Pool, leaseMs: number) {
    this.#pool = pool
    this.#silenceMs = Math.max(minSilenceMs, leaseMs * 0.75)
    this.#readJob = batched((ids) => readJobs(pool, ids), { maxInFlight: 1, maxWeight: 1_000 })
  }

  watch({ jobs, lease, permit }: Batch, transaction: JobTransaction): Monitored {
    const stop = new AbortController()
    const leaseSignal = permit ? AbortSignal.any([lease.signal, permit.signal]) : lease.signal
    const onLeaseLost = (): void => stop.abort(leaseSignal.reason)
    if (leaseSignal.aborted) onLeaseLost()
    leaseSignal.addEventListener('abort', onLeaseLost)
    // Only the first job of a batch may take long.
    const { id } = jobs[0] as QueuedJob
    const timer = setTimeout(async () => {
      const [job, isSilent] = await Promise.all([
        this.#readJob(id).catch(() => undefined),
        this.#isSilent(transaction).catch(() => false),
      ])
      if (isSilent) this.#disconnect(transaction, stop)
      else if (job?.status === 'cancelled') stop.abort(new JobChangedError())
      // `refresh` does nothing once the timer has been cleared.
      else timer.refresh()
    }, checkEveryMs)
    return {
      signal: stop.signal,
      [Symbol.dispose]() {
        clearTimeout(timer)
        leaseSignal.removeEventListener('abort', onLeaseLost)
      },
    }
  }

  async #isSilent(transaction: JobTransaction): Promise<boolean> {
    const since = transaction.waitingSince
    if (since === undefined || performance.now() - since < this.#silenceMs) return false
    // The backend may look idle because its reply is still in transit, so check twice.
    for (let asked = 0; asked < 2; asked++) {
      if ((await readBackendState(this.#pool, transaction.claim)) === 'working') return false
    }
    return transaction.waitingSince === since
  }

  #disconnect(transaction: JobTransaction, stop: AbortController): void {
    const error = new Error('The connection stopped responding, although Postgres answers others.')
    stop.abort(Object.assign(error, { code: 'CONNECTION_SILENT' }))
    transaction.cancel()
    // The pool's other connections are probably dead too. `close` replaces each once it is free.
    void transaction.sql.close()
  }
}
