import type { Transaction } from '#core'
import type { GuardedTransaction } from '#db'
import { type Allowance, withinLimit } from '../handlers/time-limit.ts'
import { Gate } from './gate.ts'
import type { Ending } from './verdict.ts'

/** The app's code. `abandoned` aborts when nothing that it does will be heard any more. */
export type Work = (tx: Transaction, abandoned: AbortController) => Promise<Ending>

/** Runs the app's code in a transaction, one piece after another, each with a gate and a savepoint. */
export class Steps {
  /** Savepoints that were kept. */
  savepoints = 0
  lastRunMs = 0
  readonly transaction: GuardedTransaction
  readonly #makeTx: (gate: Gate) => Transaction
  readonly #signal: AbortSignal
  #lastMadeQueries = false

  constructor(
    transaction: GuardedTransaction,
    makeTx: (gate: Gate) => Transaction,
    signal: AbortSignal,
  ) {
    this.transaction = transaction
    this.#makeTx = makeTx
    this.#signal = signal
  }

  /** Until the work ends or its time is up. Throws if the signal aborts. */
  async run(allowance: Allowance, work: Work): Promise<Ending> {
    this.#lastMadeQueries = false
    const gate = new Gate(this.transaction.sql, (query) => {
      this.#lastMadeQueries = true
      this.savepoints++
      this.transaction.savepoint(query)
    })
    const abandoned = new AbortController()
    const abandon = (reason: unknown): void => {
      gate.slam()
      abandoned.abort(reason)
    }

    const startedAt = performance.now()
    try {
      return await withinLimit({ ...allowance, signal: this.#signal, abandon }, () =>
        runToEnd(() => work(this.#makeTx(gate), abandoned), gate),
      )
    } finally {
      this.lastRunMs = performance.now() - startedAt
      this.savepoints += gate.savepoints
    }
  }

  /** A lost connection shows here, whatever the app's code made of it, and so costs no attempt. */
  async undoLast(): Promise<void> {
    if (this.#lastMadeQueries) await this.transaction.rollBackToSavepoint()
  }
}

async function runToEnd(work: () => Promise<Ending>, gate: Gate): Promise<Ending> {
  const ending = await work().catch((error: unknown): Ending => ({ kind: 'threw', error }))
  const leftQueries = gate.busy
  await gate.close()
  if (ending.kind !== 'returned') return ending
  // Whatever was to follow such a query is now refused, so to commit would be to commit a part.
  const error = leftQueries
    ? new Error('The handler returned while a query was running. Await it.')
    : gate.abortedBy
  return error ? { kind: 'threw', error } : ending
}
