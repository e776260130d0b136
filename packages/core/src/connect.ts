import {
  type Client,
  type SubmitOptions as CommonSubmitOptions,
  checkWatchOptions,
  type EventOf,
  type InputOf,
  type Job,
  type KeyEvent,
  type Ticket,
  timingNames,
  type WatchOptions,
} from '@inturn/client'
import { checkOptions, unlessAborted } from '@inturn/common'
import { type AnyTransaction, toUserTransaction } from '@inturn/db'
import type { App, Mutations } from './definitions/app.ts'
import type { Caller, Transaction } from './definitions/register.ts'
import { type ScheduleTiming, scheduleTimingNames } from './definitions/schedule.ts'
import { type ConnectOptions, connectOptionShape, Gateway, type Snapshot } from './gateway.ts'
import { anonymous } from './jobs/encoding.ts'
import { unknownJob } from './jobs/job-view.ts'
import { toKeyEvent } from './listening/feeds.ts'

export interface SubmitOptions extends CommonSubmitOptions {
  /**
   * Who submits the job. The default is the anonymous caller. `authorize` runs in either case, but
   * a `submitLimit` applies only if a caller is given.
   */
  caller?: Caller | undefined
  /**
   * Your own open transaction on the same database, from drizzle, Kysely, Knex, TypeORM, Prisma or
   * anything with node-postgres's `query`. The job exists only if that transaction commits.
   */
  tx?: AnyTransaction | undefined
}

export type ScheduleOptions = ScheduleTiming & {
  /** Who the ticks run as. The default is the anonymous caller. `authorize` runs once, now. */
  caller?: Caller | undefined
  /** Your own open transaction, as for a submit. The change applies only if it commits. */
  tx?: AnyTransaction | undefined
}

/** The client for server code, which `connect` returns. */
export interface Inturn<Served extends App = App, Emitted = EventOf<Served>>
  extends Client<Served, SubmitOptions, Emitted>,
    AsyncDisposable {
  /**
   * Reads your state and the number of the key's last event from one database snapshot, so that a
   * watch can continue from that state without a gap.
   */
  snapshot<State>(
    key: string,
    read: (tx: Transaction) => State | Promise<State>,
  ): Promise<Snapshot<State>>
  /** Creates a schedule, or replaces the one with this id. Throws a ProblemError if it is refused. */
  schedule<Name extends keyof Served['mutations'] & string>(
    id: string,
    name: Name,
    input: InputOf<Served['mutations'][Name]>,
    options: ScheduleOptions,
  ): Promise<void>
  /** Removes a schedule, if it exists. A tick that is already a job still runs. */
  unschedule(id: string, options?: Pick<ScheduleOptions, 'tx'>): Promise<void>
  /** Closes the client's connections. Jobs that were already recorded still run. */
  close(): Promise<void>
}

const submitOptionNames = ['idempotencyKey', ...timingNames, 'caller', 'tx', 'signal']

/**
 * Creates a client for server code. It uses the stores directly instead of HTTP, and does not check
 * `canWatch`. It connects when it is first used.
 */
export function connect<Defined extends Mutations>(
  options: ConnectOptions<Defined>,
): Inturn<App<Defined>> {
  checkOptions('connect()', connectOptionShape, options)
  return createServerClient<Defined>(new Gateway(options))
}

export function createServerClient<Defined extends Mutations>(
  gateway: Gateway,
): Inturn<App<Defined>> {
  function ticketFor(id: string, duplicate: boolean, find: () => Promise<Job> | Job): Ticket {
    function findUnlessAborted(signal: AbortSignal | undefined): Promise<Job> | Job {
      return signal ? unlessAborted(find(), signal) : find()
    }
    return {
      id,
      duplicate,
      async status({ signal } = {}) {
        const job = await findUnlessAborted(signal)
        return await unlessAborted(gateway.status(job.id), signal)
      },
      outcome: async ({ signal } = {}) =>
        await gateway.outcome(await findUnlessAborted(signal), signal),
      async cancel({ signal } = {}) {
        const job = await findUnlessAborted(signal)
        return await unlessAborted(gateway.cancel(job.id), signal)
      },
    }
  }

  async function* watch(key: string, options: WatchOptions = {}): AsyncGenerator<KeyEvent> {
    checkWatchOptions(options)
    const { after, signal = new AbortController().signal, withJobId } = options
    for await (const events of await gateway.watch(key, { after, signal })) {
      for (const event of events) {
        if (signal.aborted) return
        yield toKeyEvent(event, withJobId)
      }
    }
  }

  const client: Inturn = {
    async submit(mutation, input, options = {}) {
      checkOptions('A submit', submitOptionNames, options)
      const {
        idempotencyKey,
        delayMs,
        runAt,
        expiresInMs,
        caller = anonymous,
        tx,
        signal,
      } = options
      signal?.throwIfAborted()
      const submission = { mutation, input, idempotencyKey, delayMs, runAt, expiresInMs }
      const sender = { caller, trusted: true, unlimited: options.caller === undefined }
      if (tx !== undefined) {
        const { id, duplicate, committedJob } = await gateway.submitInTransaction(
          await toUserTransaction(tx),
          submission,
          sender,
        )
        return ticketFor(id, duplicate, committedJob)
      }
      const accepting = gateway.submit(submission, sender)
      const { job, duplicate } = await (signal ? unlessAborted(accepting, signal) : accepting)
      return ticketFor(job.id, duplicate, () => job)
    },
    async call(mutation, input, options) {
      assertNoTransaction(options)
      const ticket = await client.submit(mutation, input, options)
      return await ticket.outcome(options)
    },
    ticket: (mutation, id) =>
      ticketFor(id, true, async () => {
        const job = await gateway.find(id)
        if (job.mutation !== mutation) throw unknownJob()
        return job
      }),
    async schedule(id, mutation, input, options) {
      checkOptions('schedule()', [...scheduleTimingNames, 'caller', 'tx'], options)
      const { caller = anonymous, tx } = options
      const request = { id, mutation, input, timing: options, caller }
      await gateway.schedule(request, tx === undefined ? tx : await toUserTransaction(tx))
    },
    async unschedule(id, options = {}) {
      checkOptions('unschedule()', ['tx'], options)
      const { tx } = options
      await gateway.unschedule(id, tx === undefined ? tx : await toUserTransaction(tx))
    },
    watch: watch as Inturn['watch'],
    snapshot: (key, read) => gateway.snapshot(key, read),
    close: () => gateway.close(),
    [Symbol.asyncDispose]: () => gateway.close(),
  }
  return client as unknown as Inturn<App<Defined>>
}

export function assertNoTransaction(options: { tx?: unknown } | undefined): void {
  if (!options?.tx) return
  throw new TypeError(
    'call takes no tx: it would wait for a job that cannot start before tx commits. Submit in the transaction, and await outcome() after it.',
  )
}
