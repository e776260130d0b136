import { inspect } from 'node:util'
import type { Routes, ServerOptions } from '@inturn/api'
import type { EventOf, KeyEvent, WithJobId } from '@inturn/client'
import { checkOptions, printable } from '@inturn/common'
import {
  type App,
  appSchema,
  assertNoTransaction,
  createServerClient,
  type Db,
  durationMsSchema,
  functionSchema,
  Gateway,
  type Inturn,
  type Logger,
  type Mutations,
  migrate,
  toKeyEvent,
  watchedKey,
} from '@inturn/core'
import { listAllEvents, listAllJobs, resumeKey } from '@inturn/db'
import { startWorker } from '@inturn/worker'
import { z } from 'zod'
import { deadlineAfter, drain, fastForward, rejectIfBlocked } from './drain.ts'
import { privatePostgres, privateRedis } from './private-servers.ts'
import { openSandbox } from './sandbox.ts'
import { type TestJob, testJobOf } from './test-job.ts'

export interface TestAppOptions<Defined extends Mutations = Mutations> {
  app: App<Defined>
  /** The app module's `routes`, for `listen`. */
  routes?: Routes<App<NoInfer<Defined>>> | undefined
  /**
   * The Postgres server to create a database on. Defaults to `INTURN_TEST_POSTGRES_URL`, or to a
   * private server.
   */
  postgres?: string | undefined
  /**
   * The Redis server to use a namespace on. Defaults to `INTURN_TEST_REDIS_URL`, or to a private
   * server.
   */
  redis?: string | undefined
}

export interface DrainOptions {
  /** Defaults to 10 000. */
  timeoutMs?: number | undefined
}

export interface TestApp<Served extends App = App, Emitted = EventOf<Served>>
  extends Inturn<Served, Emitted> {
  /** A drizzle client for seeding data and making assertions. */
  db: Db
  /**
   * Waits until all jobs except delayed ones have ended, and skips retry backoffs. Throws if a job
   * can never end.
   */
  drain(options?: DrainOptions): Promise<void>
  /**
   * Drains as if `ms` had passed for delays, expiries, dedupe windows and schedules. `Date.now()`
   * does not change.
   */
  fastForward(ms: number, options?: DrainOptions): Promise<void>
  /** Resumes a paused key, as an operator would. */
  resume(key: string): Promise<void>
  /** Returns the events that have been emitted on a key so far, each with the id of its job. */
  events(key: string, options: { withJobId: true }): Promise<WithJobId<Emitted>[]>
  /** Returns the events that have been emitted on a key so far. */
  events(key: string, options?: { withJobId?: boolean | undefined }): Promise<Emitted[]>
  /** Returns every job so far, including follow-ups, oldest first. */
  jobs(): Promise<TestJob[]>
  /** Serves the HTTP API on a free loopback port, and returns its URL. */
  listen(): Promise<string>
}

const aUrl = z.string('expected a URL').optional()
const optionShape = {
  app: appSchema,
  routes: functionSchema.optional(),
  postgres: aUrl,
  redis: aUrl,
}
const advanceMsSchema = z
  .number()
  .min(0)
  .max(100 * 365 * 86_400_000, 'expected at most 100 years')
const drainShape = { timeoutMs: durationMsSchema.optional() }

/** Runs an app and a worker in this process, on a database and a Redis namespace of their own. */
export async function startTestApp<Defined extends Mutations>(
  options: TestAppOptions<Defined>,
): Promise<TestApp<App<Defined>>> {
  checkOptions('startTestApp()', optionShape, options)
  const { app, routes } = options as unknown as TestAppOptions
  const [postgres, redis] = await Promise.all([
    options.postgres ?? (process.env.INTURN_TEST_POSTGRES_URL || privatePostgres()),
    options.redis ?? (process.env.INTURN_TEST_REDIS_URL || privateRedis()),
  ])
  const { remove, ...stores } = await openSandbox({ postgres, redis })
  const connection = { app, ...stores }

  const worker = await migrate(connection)
    .then(() => startWorker({ ...connection, drainMs: 0, logger: faultsOnly }))
    .catch(async (error: unknown) => {
      await remove()
      throw error
    })
  const gateway = new Gateway(connection)
  const { pool, turns } = gateway.stores
  const client: Inturn = createServerClient(gateway)
  let serving: ReturnType<typeof serve> | undefined
  let closing: Promise<void> | undefined

  function close(): Promise<void> {
    closing ??= Promise.allSettled([
      serving?.then((api) => api.close()),
      worker.close(),
      gateway.close(),
    ]).then(remove)
    return closing
  }

  async function events(key: string, options: { withJobId?: boolean } = {}): Promise<KeyEvent[]> {
    checkOptions('events()', { withJobId: z.boolean().optional() }, options)
    const stored = await listAllEvents(pool, watchedKey(app, key))
    return stored.map((event) => toKeyEvent(event, options.withJobId))
  }

  const testApp: TestApp = {
    ...client,
    db: gateway.db,
    async call(name, input, options) {
      assertNoTransaction(options)
      const ticket = await client.submit(name, input, options)
      const ended = new AbortController()
      const outcome = ticket.outcome(options).finally(() => ended.abort())
      return await Promise.race([
        outcome,
        rejectIfBlocked(gateway, ticket.id, ended.signal).then(() => outcome),
      ])
    },
    async drain(options = {}) {
      checkOptions('drain()', drainShape, options)
      await drain(gateway, deadlineAfter(options.timeoutMs))
    },
    async fastForward(ms, options = {}) {
      checkOptions('fastForward()', { ms: advanceMsSchema, ...drainShape }, { ms, ...options })
      await fastForward(gateway, ms, deadlineAfter(options.timeoutMs))
    },
    async resume(key) {
      turns.sendForKeys('resumed', await resumeKey(pool, watchedKey(app, key)))
    },
    events: events as TestApp['events'],
    jobs: async () => (await listAllJobs(pool)).map(testJobOf),
    async listen() {
      if (closing) throw new Error('The test app is closed.')
      serving ??= serve({ ...connection, routes })
      return (await serving).url
    },
    close,
    [Symbol.asyncDispose]: close,
  }
  return testApp as unknown as TestApp<App<Defined>>
}

async function serve(options: ServerOptions): Promise<{ url: string; close(): Promise<void> }> {
  // The API is imported on demand, because it is slow to load and few tests need it.
  const { createServer } = await import('@inturn/api')
  const server = await createServer(options)
  return {
    url: await server.listen({ host: '127.0.0.1', port: 0 }),
    async close() {
      const closed = server.close()
      server.server.closeAllConnections()
      await closed
    },
  }
}

/** Logs only the worker's own faults, which can explain a hang. Tests assert on jobs themselves. */
const faultsOnly: Logger = {
  info() {},
  warn() {},
  error(fields, message) {
    if (!('job' in fields))
      console.error(printable(`inturn: ${message} ${inspect(fields, { breakLength: Infinity })}`))
  },
}
