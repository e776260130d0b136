import { type CancelledJob, type FinalJob, type Job, ProblemError } from '@inturn/client'
import {
  AppDrizzle,
  appendChange,
  appendChangeIn,
  closePool,
  isDown,
  isDrizzleTransaction,
  isUnanswered,
  isUnreachable,
  type NewJob,
  openAppPool,
  openOwnPool,
  type Pool,
  readLastEventIn,
  registerOnEnd,
  type StoredJob,
  type UserTransaction,
  useDrizzleTypes,
} from '@inturn/db'
import { z } from 'zod'
import { type App, findDefinition, type Mutations, namesWithOnEnd } from './definitions/app.ts'
import type { Caller, Db, Transaction } from './definitions/register.ts'
import { whileHoldingConnection } from './intake/held-connection.ts'
import { type AcceptedInTransaction, Intake } from './intake/intake.ts'
import { prepareJob, type Sender, type Submission } from './intake/prepare-job.ts'
import { AheadCounter } from './jobs/ahead-counter.ts'
import { isJobId } from './jobs/identity.ts'
import { cancelJob } from './jobs/job-control.ts'
import { type Accepted, type AcceptedInBatch, JobReader } from './jobs/job-reader.ts'
import { toJobView, unknownJob } from './jobs/job-view.ts'
import { watchedKey } from './jobs/keys.ts'
import { listenFor } from './listening/announcements.ts'
import { Feeds, type Watch } from './listening/feeds.ts'
import { Waiters } from './listening/waiters.ts'
import { checkDynamicId, prepareSchedule, type ScheduleRequest } from './schedules/define.ts'
import { defaultMaxBacklog } from './service/settings.ts'
import { type StoreOptions, Stores, storeOptionShape } from './stores/stores.ts'

export const postgresDown = 'Postgres is down, or cannot be reached.'
/** Only a submit gets this advice, because its insert may have committed without an answer. */
const submitAdvice = 'A job may have been recorded: try again with the same idempotency key.'

export interface ConnectOptions<Defined extends Mutations = Mutations>
  extends StoreOptions<Defined> {
  /** The approximate limit on the number of jobs in one key's line. Defaults to 100 000. */
  maxBacklog?: number | undefined
}

export const connectOptionShape: z.ZodRawShape = {
  ...storeOptionShape,
  maxBacklog: z.int().min(1).max(1_000_000_000).optional(),
}

export interface Snapshot<State> {
  state: State
  /** The number of the last event that `state` reflects. */
  after: number
}

/**
 * The entry point for callers, which both the HTTP API and `connect` use. It accepts jobs, and
 * delivers their outcomes and events. Start at `submit`, which shows the steps of accepting a job.
 */
export class Gateway {
  readonly app: App
  readonly stores: Stores
  /** The database for the app's own reads, such as those in `authorize`. It has a separate pool. */
  readonly db: Db
  readonly #appPool: Pool
  readonly #insertPool: Pool
  readonly #intake: Intake
  readonly #reader: JobReader
  readonly #aheadCounter: AheadCounter
  readonly #waiters: Waiters
  readonly #feeds: Feeds
  #onEndRegistered: Promise<void> | undefined
  #closing: Promise<void> | undefined

  constructor(options: ConnectOptions) {
    const { app, database, maxBacklog = defaultMaxBacklog } = options
    this.app = app
    this.stores = new Stores(options)
    this.#appPool = useDrizzleTypes(openAppPool(database, 10))
    this.#insertPool = openOwnPool(database, 4)
    this.db = new AppDrizzle(app).onPool(this.#appPool) as Db
    this.#reader = new JobReader(this.stores.pool, (query) => this.#guard(query))
    this.#aheadCounter = new AheadCounter(this.stores.pool)
    this.#waiters = new Waiters(
      this.#reader.read,
      listenFor(this.stores, 'ended'),
      this.stores.databaseId,
    )
    this.#intake = new Intake({
      app,
      stores: this.stores,
      insertPool: this.#insertPool,
      maxBacklog,
      read: this.#reader.read,
      onRecorded: (ids) => this.#waiters.expect(ids),
    })
    this.#feeds = new Feeds(
      this.stores.pool,
      (query) => this.#guard(query),
      listenFor(this.stores, 'emitted'),
    )
  }

  /** Accepts one job. Throws a ProblemError, or whatever the app's own functions threw. */
  async submit(submission: Submission, sender: Sender): Promise<Accepted> {
    try {
      // 1. Validate the input, work out the job's keys and id, and authorize the caller.
      const job = await this.#prepare(this.db, submission, sender)
      // 2. Check the caller's rate, insert the job into its lines and, if it is new, send a turn.
      const results = await this.#intake.record([job], sender)
      // 3. Answer with the new job, with the earlier job that it repeats, or with a problem.
      const [answer] = (await this.#intake.answer([job], results)) as [Accepted | Error]
      if (answer instanceof Error) throw answer
      return answer
    } catch (error) {
      throw this.toProblem(error, submitAdvice)
    }
  }

  /**
   * Accepts a batch with the same steps as `submit`. The jobs join their lines in array order, and
   * each gets its own answer. Throws if Postgres is unreachable.
   */
  async submitAll(submissions: Submission[], sender: Sender): Promise<(AcceptedInBatch | Error)[]> {
    const prepared = await Promise.all(
      submissions.map((submission) =>
        this.#prepare(this.db, submission, sender).catch((error) => this.toProblem(error)),
      ),
    )
    const jobs = prepared.filter((job): job is NewJob => !(job instanceof Error))
    const accepted = await this.#reader.deferLargeOutcomes(
      String(sender.caller.id),
      async (read) => {
        if (jobs.length === 0) return []
        const recording = this.#intake.record(jobs, sender)
        return await this.#guard(
          recording.then((results) => this.#intake.answer(jobs, results, read)),
          submitAdvice,
        )
      },
    )
    const answers = accepted.values()
    return prepared.map((job) =>
      job instanceof Error ? job : (answers.next().value as Accepted | Error),
    )
  }

  /**
   * Accepts a job inside the user's transaction. An error from that transaction is thrown
   * unchanged, so that the user's own retry logic can recognize it.
   */
  async submitInTransaction(
    tx: UserTransaction,
    submission: Submission,
    sender: Sender,
  ): Promise<AcceptedInTransaction> {
    // `authorize` queries with drizzle, which cannot use another library's transaction.
    const db = isDrizzleTransaction(tx) ? (tx as Db) : this.db
    const job = await whileHoldingConnection(() => this.#prepare(db, submission, sender))
    return await this.#intake.acceptIn(tx, job, sender, (query) => this.#guard(query))
  }

  /** Creates or replaces a schedule, in the user's transaction if one is given. */
  async schedule(request: ScheduleRequest, tx?: UserTransaction): Promise<void> {
    if (tx) {
      const db = isDrizzleTransaction(tx) ? (tx as Db) : this.db
      const change = await whileHoldingConnection(() => prepareSchedule(this.app, db, request))
      return await appendChangeIn(tx, change)
    }
    const preparing = prepareSchedule(this.app, this.db, request)
    await this.#guard(preparing.then((change) => appendChange(this.#insertPool, change)))
  }

  async unschedule(id: string, tx?: UserTransaction): Promise<void> {
    checkDynamicId(this.app, id)
    const change = { id, definition: null }
    await (tx ? appendChangeIn(tx, change) : this.#guard(appendChange(this.#insertPool, change)))
  }

  /** Returns a job. If `caller` is given, other callers' jobs are reported as unknown. */
  async find(id: string, caller?: Caller): Promise<Job> {
    return toJobView(await this.#findStored(id, caller))
  }

  /** Like `find`, but a job that is in line also has `ahead`. */
  async status(id: string, caller?: Caller): Promise<Job> {
    const stored = await this.#findStored(id, caller)
    const job = toJobView(stored)
    if (job.status !== 'pending' || typeof stored.seq !== 'number') return job
    try {
      job.ahead = await this.#guard(this.#aheadCounter.count(stored.keys, stored.seq))
    } catch (error) {
      // A count that Postgres did not answer in time must not keep a caller from its job.
      if (!(error instanceof ProblemError)) throw error
    }
    return job
  }

  /** Cancels a job. If `caller` is given, other callers' jobs are reported as unknown. */
  async cancel(id: string, caller?: Caller): Promise<CancelledJob> {
    const by = { callerId: caller && String(caller.id) }
    return toJobView(await this.#guard(cancelJob(this.stores, id, by))) as CancelledJob
  }

  /** Waits until the job ends or the signal aborts, even through an outage of either store. */
  async outcome(job: Job, signal?: AbortSignal): Promise<FinalJob> {
    return job.status === 'pending' ? await this.#waiters.outcome(job, signal) : job
  }

  /** Throws a ProblemError unless the app lets this caller watch the key. */
  async checkWatch(key: string, caller: Caller): Promise<void> {
    const { app, db } = this
    const watched = watchedKey(app, key)
    if (!app.canWatch) {
      throw new ProblemError('forbidden', 'No key can be watched, since the app has no canWatch.')
    }
    try {
      if (await app.canWatch(watched, { caller, db })) return
    } catch (error) {
      throw this.toProblem(error)
    }
    throw new ProblemError('forbidden', 'You may not watch this key.')
  }

  /**
   * Watches a key's events without checking access. Once started, the watch survives an outage of
   * either store.
   */
  async watch(
    key: string,
    { after, signal }: { after?: number | undefined; signal: AbortSignal },
  ): Promise<Watch> {
    return await this.#feeds.watch(watchedKey(this.app, key), after, signal)
  }

  async snapshot<State>(
    key: string,
    read: (tx: Transaction) => State | Promise<State>,
  ): Promise<Snapshot<State>> {
    const watched = watchedKey(this.app, key)
    return await this.db
      .transaction(
        async (tx) => ({ after: await readLastEventIn(tx, watched), state: await read(tx) }),
        { isolationLevel: 'repeatable read', accessMode: 'read only' },
      )
      .catch((error: unknown) => Promise.reject(this.toProblem(error)))
  }

  /**
   * Converts a database outage into the problem `unavailable`, and returns other errors unchanged.
   */
  toProblem(error: unknown, advice = 'Try again.'): Error {
    // The app's own code may fail to reach a file or another service, with the same error codes.
    const { syscall, port } = Object(error)
    const isOtherService =
      syscall && !('query' in Object(error)) && !this.#appPool.options.port.includes(port)
    if (isOtherService || !isUnanswered(error)) {
      return error instanceof Error
        ? error
        : new Error('The app threw a value that is not an Error.', { cause: error })
    }
    if (isUnreachable(error)) this.stores.postgresOutage.recordFailure(error)
    else this.stores.postgresOutage.recordInterruptedQuery(error)
    const cause = isDown(error) ? postgresDown : 'Postgres did not answer in time.'
    return new ProblemError('unavailable', `${cause} ${advice}`, { cause: error })
  }

  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      this.#intake.close()
      this.#waiters.close()
      this.#feeds.close()
      await Promise.all([closePool(this.#insertPool), closePool(this.#appPool)])
      await this.stores.close()
    })()
    return this.#closing
  }

  /**
   * Prepares a job. It may be cancelled before any worker with its `onEnd` has started, so this also
   * tells Postgres of the app's `onEnd`s, once.
   */
  async #prepare(db: Db, submission: Submission, sender: Sender): Promise<NewJob> {
    const { app, stores } = this
    const job = await prepareJob(app, db, submission, sender)
    if (!findDefinition(app, job.mutation)?.onEnd) return job
    this.#onEndRegistered ??= registerOnEnd(stores.pool, namesWithOnEnd(app)).catch((error) => {
      this.#onEndRegistered = undefined
      throw this.toProblem(error)
    })
    await this.#onEndRegistered
    return job
  }

  async #findStored(id: string, caller: Caller | undefined): Promise<StoredJob> {
    const stored = isJobId(id) ? await this.#guard(this.#reader.read(id.toLowerCase())) : undefined
    if (!stored || (caller && stored.callerId !== String(caller.id))) throw unknownJob()
    return stored
  }

  async #guard<Result>(query: Promise<Result>, advice?: string): Promise<Result> {
    try {
      const result = await query
      this.stores.postgresOutage.recordSuccess()
      return result
    } catch (error) {
      throw this.toProblem(error, advice)
    }
  }
}
