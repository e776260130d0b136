import type { FinalJob, Job, KeyEvent } from '#client'
import type { Mutations } from './app.ts'
import { anonymous } from './caller.ts'
import { Gateway, type Snapshot } from './gateway.ts'
import type { Mutation } from './mutation.ts'
import { checkOptions } from './options.ts'
import type { Caller, Transaction } from './register.ts'
import { type ConnectOptions, connectOptionShape } from './stores.ts'
import { unknownJob } from './waiters.ts'

type TypesOf<Defined extends Mutation> = NonNullable<Defined['~types']>

export type InputOf<Defined extends Mutation> = TypesOf<Defined>['input']

export type OutcomeOf<Defined extends Mutation> = FinalJob<
  TypesOf<Defined>['result'],
  TypesOf<Defined>['refused']
>

type DeclaredEvent<Defined extends Mutations> = TypesOf<Defined[keyof Defined]>['event']

/** The events that the mutations declare, or any event if none does. */
export type EventOf<Defined extends Mutations> = [
  Extract<DeclaredEvent<Defined>, KeyEvent<string, unknown>>,
] extends [never]
  ? KeyEvent
  : DeclaredEvent<Defined>

export interface WatchOptions {
  /** The last event that is known, or 0 for all. Without it, the watch starts when iteration does. */
  after?: number | undefined
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined
}

export interface SubmitOptions {
  idempotencyKey?: string | undefined
  /** Anonymous if left out. `authorize` runs either way. */
  caller?: Caller | undefined
}

export interface WaitOptions {
  /** Ends the wait, not the job. */
  signal?: AbortSignal | undefined
}

export interface Ticket<Outcome = FinalJob> {
  readonly id: string
  /** The job existed before this ticket. */
  readonly duplicate: boolean
  /** The job once it has ended. A refusal or a failure is an outcome, and is not thrown. */
  outcome(options?: WaitOptions): Promise<Outcome>
}

export interface Inturn<Defined extends Mutations = Mutations> extends AsyncDisposable {
  /** Resolves once the job is recorded. Throws a ProblemError where HTTP answers with a problem. */
  submit<Name extends keyof Defined & string>(
    name: Name,
    input: InputOf<Defined[Name]>,
    options?: SubmitOptions,
  ): Promise<Ticket<OutcomeOf<Defined[Name]>>>
  /** Submits, and waits for the outcome. */
  call<Name extends keyof Defined & string>(
    name: Name,
    input: InputOf<Defined[Name]>,
    options?: SubmitOptions & WaitOptions,
  ): Promise<OutcomeOf<Defined[Name]>>
  /** Resumes a job that was submitted earlier. */
  ticket<Name extends keyof Defined & string>(
    name: Name,
    id: string,
  ): Ticket<OutcomeOf<Defined[Name]>>
  /** A key's events, once each and in order. `canWatch` is not asked. */
  watch(key: string, options?: WatchOptions): AsyncIterable<EventOf<Defined>>
  /** Reads state and the key's last event from one database snapshot, to watch from without a gap. */
  snapshot<State>(
    key: string,
    read: (tx: Transaction) => State | Promise<State>,
  ): Promise<Snapshot<State>>
  close(): Promise<void>
}

/** Submits jobs from server code, without HTTP. It connects when it is first used. */
export function connect<Defined extends Mutations>(
  options: ConnectOptions<Defined>,
): Inturn<Defined> {
  checkOptions('connect()', connectOptionShape, options)
  return clientOf<Defined>(new Gateway(options))
}

export function clientOf<Defined extends Mutations>(gateway: Gateway): Inturn<Defined> {
  function ticketFor(id: string, duplicate: boolean, find: () => Promise<Job> | Job): Ticket {
    return {
      id,
      duplicate,
      outcome: async ({ signal } = {}) => await gateway.outcome(await find(), signal),
    }
  }

  const client: Inturn = {
    async submit(mutation, input, { idempotencyKey, caller = anonymous } = {}) {
      const { job, duplicate } = await gateway.submit(
        { mutation, input, idempotencyKey },
        { caller, trusted: true },
      )
      return ticketFor(job.id, duplicate, () => job)
    },
    async call(mutation, input, options) {
      options?.signal?.throwIfAborted()
      const ticket = await client.submit(mutation, input, options)
      return await ticket.outcome(options)
    },
    ticket: (mutation, id) =>
      ticketFor(id, true, async () => {
        const job = await gateway.find(id)
        if (job.mutation !== mutation) throw unknownJob()
        return job
      }),
    async *watch(key, { after, signal = new AbortController().signal } = {}) {
      for await (const events of await gateway.watch(key, { after, signal })) {
        for (const { id, type, dataJson } of events) {
          if (signal.aborted) return
          yield { id, type, data: JSON.parse(dataJson) }
        }
      }
    },
    snapshot: (key, read) => gateway.snapshot(key, read),
    close: () => gateway.close(),
    [Symbol.asyncDispose]: () => gateway.close(),
  }
  return client as unknown as Inturn<Defined>
}
