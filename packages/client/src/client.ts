// The types of a client, and the types that it infers from an app. `createClient` implements them
// over HTTP, and `connect` in core implements them without it.

import { checkOptions } from '@inturn/common'
import type { CancelledJob, FinalJob, KeyEvent, PendingJob, WithJobId } from './job.ts'
import type { Timing } from './timing.ts'

export interface WaitOptions {
  /** Aborting the signal ends the wait. It does not cancel the job. */
  signal?: AbortSignal | undefined
}

export interface SubmitOptions extends WaitOptions, Timing {
  /**
   * Submits with the same idempotency key share one job. Without a key, each submit creates a new
   * job.
   */
  idempotencyKey?: string | undefined
}

export interface WatchOptions {
  /**
   * The watch starts after the event with this number, so 0 returns all events. By default, it
   * starts at the moment when iteration begins.
   */
  after?: number | undefined
  /** Aborting the signal ends the iteration without an error. */
  signal?: AbortSignal | undefined
  /** If true, each event also has `jobId`, the id of the job that emitted it. */
  withJobId?: boolean | undefined
}

/** A handle on one recorded job. */
export interface Ticket<Outcome = FinalJob> {
  /** The job's id. Keep it to resume with `ticket(name, id)`. */
  readonly id: string
  /** True if the job already existed before this ticket was created. */
  readonly duplicate: boolean
  /** Returns the job as it stands. While it is in line, `ahead` counts the jobs before it. */
  status(options?: WaitOptions): Promise<PendingJob | Outcome>
  /** Waits for the job to end, and returns it. A refusal or a failure is returned, not thrown. */
  outcome(options?: WaitOptions): Promise<Outcome>
  /**
   * Cancels the job before it is applied, and returns it. Throws the ProblemError `too_late` if the
   * job can no longer be cancelled.
   */
  cancel(options?: WaitOptions): Promise<CancelledJob>
}

/** The methods that the HTTP client and the client from `connect` have in common. */
export interface Client<
  App extends TypedApp = TypedApp,
  Options = SubmitOptions,
  // This is a type parameter so that one app's client is assignable to a client of any app.
  Emitted = EventOf<App>,
> {
  /**
   * Submits a job, and resolves once it is recorded. Throws a ProblemError if it is not accepted.
   */
  submit<Name extends NameIn<App>>(
    name: Name,
    input: InputOf<App['mutations'][Name]>,
    options?: Options,
  ): Promise<Ticket<OutcomeOf<App['mutations'][Name]>>>
  /** Submits a job, and waits for its outcome. */
  call<Name extends NameIn<App>>(
    name: Name,
    input: InputOf<App['mutations'][Name]>,
    // `tx` is ruled out, because a job cannot end inside the transaction that submits it.
    options?: Options & WaitOptions & { tx?: undefined },
  ): Promise<OutcomeOf<App['mutations'][Name]>>
  /** Returns a ticket for a job that was submitted earlier. */
  ticket<Name extends NameIn<App>>(
    name: Name,
    id: string,
  ): Ticket<OutcomeOf<App['mutations'][Name]>>
  /** Yields a key's committed events in order, each exactly once and with the id of its job. */
  watch(key: string, options: WatchOptions & { withJobId: true }): AsyncIterable<WithJobId<Emitted>>
  /** Yields a key's committed events in order, each exactly once. */
  watch(key: string, options?: WatchOptions): AsyncIterable<Emitted>
}

/** A caller may pass a whole snapshot as the options, so its `state` is allowed too. */
export function checkWatchOptions(given: WatchOptions): void {
  const { state: _, ...options } = given as { state?: unknown }
  checkOptions('A watch', ['after', 'signal', 'withJobId'], options)
  if (given.withJobId !== undefined && typeof given.withJobId !== 'boolean') {
    throw new TypeError('The option withJobId of a watch takes true or false.')
  }
}

/** The part of a mutation's type that a client needs. It refers to no server types. */
export interface TypedMutation<Result = unknown, Refused = unknown, Emits = unknown> {
  readonly kind: 'mutation'
  readonly '~types'?: { input: unknown; result: Result; refused: Refused; event: Emits }
}

/**
 * The part of an app's type that a client needs. Use it as the constraint in code that works with
 * any app.
 */
export interface TypedApp {
  readonly mutations: Record<string, TypedMutation>
}

/** The app as HTTP clients see it, which is without its internal mutations. */
export interface PublicApp<App extends TypedApp> {
  readonly mutations: {
    [Name in keyof App['mutations'] as TypesOf<App['mutations'][Name]> extends { internal: true }
      ? never
      : Name]: App['mutations'][Name]
  }
}

export type NameIn<App extends TypedApp> = keyof App['mutations'] & string

type TypesOf<Defined extends TypedMutation> = NonNullable<Defined['~types']>

/** The input type of a mutation, as in `InputOf<typeof withdraw>`. */
export type InputOf<Defined extends TypedMutation> = TypesOf<Defined>['input']

/** A mutation's job once it has ended, with its result and its refusals typed. */
export type OutcomeOf<Defined extends TypedMutation> = FinalJob<
  TypesOf<Defined>['result'],
  TypesOf<Defined>['refused']
>

/**
 * The events that the app's mutations declare. If none declares any, this type allows any event.
 */
export type EventOf<App extends TypedApp> = OrAnyEvent<
  TypesOf<App['mutations'][NameIn<App>]>['event']
>

type OrAnyEvent<Declared> = [Declared] extends [never]
  ? KeyEvent
  : unknown extends Declared
    ? KeyEvent<string, unknown>
    : Declared
