import { checkOptions } from '@inturn/common'
import type { EventOf, InputOf, NameIn, OutcomeOf, TypedApp } from './inferred.ts'
import type { CancelledJob, FinalJob } from './job.ts'
import type { Timing } from './timing.ts'

export interface WaitOptions {
  /** Ends the wait, not the job. */
  signal?: AbortSignal | undefined
}

export interface SubmitOptions extends WaitOptions, Timing {
  /** Submits with the same key are one job. Without one, each submit is a new job. */
  idempotencyKey?: string | undefined
}

export interface WatchOptions {
  /** The last event that is known, or 0 for all. Without it, the watch starts when iteration does. */
  after?: number | undefined
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined
}

/** A handle on one recorded job. */
export interface Ticket<Outcome = FinalJob> {
  /** The job's id. Keep it to resume with `ticket(name, id)`. */
  readonly id: string
  /** The job existed before this ticket. */
  readonly duplicate: boolean
  /** The job once it has ended. A refusal or a failure is an outcome, and is not thrown. */
  outcome(options?: WaitOptions): Promise<Outcome>
  /** Ends the job unapplied, and gives it. Throws the ProblemError `too_late` if it cannot. */
  cancel(options?: WaitOptions): Promise<CancelledJob>
}

/** What is offered both over HTTP and, by `connect`, without it. */
export interface Client<
  App extends TypedApp = TypedApp,
  Options = SubmitOptions,
  // A parameter, or one app's client would not count as a client of any app.
  Emitted = EventOf<App>,
> {
  /** Resolves once the job is recorded. Throws a ProblemError if it is turned down. */
  submit<Name extends NameIn<App>>(
    name: Name,
    input: InputOf<App['mutations'][Name]>,
    options?: Options,
  ): Promise<Ticket<OutcomeOf<App['mutations'][Name]>>>
  /** Submits, and waits for the outcome. */
  call<Name extends NameIn<App>>(
    name: Name,
    input: InputOf<App['mutations'][Name]>,
    // A job cannot end within the transaction that submits it.
    options?: Options & WaitOptions & { tx?: undefined },
  ): Promise<OutcomeOf<App['mutations'][Name]>>
  /** Resumes a job that was submitted earlier. */
  ticket<Name extends NameIn<App>>(
    name: Name,
    id: string,
  ): Ticket<OutcomeOf<App['mutations'][Name]>>
  /** A key's committed events, each once and in order. */
  watch(key: string, options?: WatchOptions): AsyncIterable<Emitted>
}

/** A caller may pass a whole snapshot as the options, so its `state` is allowed too. */
export function checkWatchOptions(given: object): void {
  const { state: _, ...options } = given as { state?: unknown }
  checkOptions('A watch', ['after', 'signal'], options)
}
