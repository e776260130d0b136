import { setTimeout as sleep } from 'node:timers/promises'
import { closePool, type DatabaseSource, openOwnPool, type Pool, SnapshotMonitor } from '@inturn/db'
import {
  disconnectRedis,
  openRedis,
  type RedisLink,
  type RedisSource,
  redisPrefix,
} from '@inturn/locks'
import { z } from 'zod'
import { type App, appSchema, type Mutations } from '../definitions/app.ts'
import { functionSchema } from '../definitions/options.ts'
import { HistoryRecorder } from '../history/recorder.ts'
import { defaultLogger, type Logger } from '../telemetry/log.ts'
import { Metrics } from '../telemetry/metrics.ts'
import { DatabaseId } from './database-id.ts'
import { OutageLog } from './outage-log.ts'
import { type Health, healthOf, ReadinessCheck } from './readiness.ts'
import { Turns } from './turns.ts'

export interface StoreOptions<Defined extends Mutations = Mutations> {
  app: App<Defined>
  database: DatabaseSource
  /** A URL, or a function that makes a new ioredis client each time it is called. */
  redis: RedisSource
  /** The prefix of Redis keys. All processes on one database must agree on it. */
  namespace?: string | undefined
  logger?: Logger | undefined
}

export const storeOptionShape: z.ZodRawShape = {
  app: appSchema,
  database: z.union(
    [z.string(), z.looseObject({ url: z.string() })],
    'expected a URL, or postgres.js options with url',
  ),
  redis: z.union(
    [z.string(), functionSchema],
    'expected a URL, or a function that makes an ioredis client',
  ),
  namespace: z.string().optional(),
  logger: z.custom((value) => 'error' in Object(value), 'expected a pino logger').optional(),
}

/** Awaits a query, and converts a database outage into the problem `unavailable`. */
export type QueryGuard = <Result>(query: Promise<Result>) => Promise<Result>

const startCheckMs = 500

/**
 * The connections that every process keeps to Postgres and Redis, with their logging, metrics and
 * health checks. The constructor does not wait for them to connect.
 */
export class Stores {
  readonly logger: Logger
  readonly namespace: string | undefined
  /** The pool for inturn's own reads, so that they never queue behind a lock or an app's query. */
  readonly pool: Pool
  readonly databaseId: DatabaseId
  readonly readiness: ReadinessCheck
  readonly metrics: Metrics
  readonly history: HistoryRecorder
  readonly link: RedisLink
  readonly turns: Turns
  readonly postgresOutage: OutageLog
  readonly redisOutage: OutageLog
  readonly snapshots: SnapshotMonitor = new SnapshotMonitor()

  constructor(options: Omit<StoreOptions, 'app'> & { app?: App | undefined }) {
    const { app, database, redis, namespace, logger = defaultLogger() } = options
    // Validate the namespace before opening anything that would keep the process alive.
    redisPrefix(namespace)
    this.metrics = new Metrics(Object.keys(app?.mutations ?? {}))
    this.logger = logger
    this.namespace = namespace
    this.postgresOutage = new OutageLog('Postgres', logger)
    this.redisOutage = new OutageLog('Redis', logger)
    this.pool = openOwnPool(database, 3)
    this.databaseId = new DatabaseId(this.pool)
    this.history = new HistoryRecorder(this.pool, logger)
    this.link = openRedis(redis)
    assertNoKeyPrefix(this.link)
    this.readiness = new ReadinessCheck(this)
    this.turns = new Turns(this.link, namespace, this.redisOutage)
  }

  async health(): Promise<Health> {
    const { postgres, redis } = this.readiness
    return healthOf(...(await Promise.all([postgres(), redis()])))
  }

  /** Logs what would keep jobs from running. A store that is slow to answer does not delay the start. */
  async checkAtStart(): Promise<void> {
    await Promise.race([this.health(), sleep(startCheckMs, null, { ref: false })])
  }

  async close(): Promise<void> {
    await Promise.all([
      this.history.close().then(() => closePool(this.pool)),
      this.turns.close().then(() => this.link.close()),
    ])
  }
}

function assertNoKeyPrefix({ client }: RedisLink): void {
  const { options } = client
  if (!options.keyPrefix && !('redisOptions' in options && options.redisOptions?.keyPrefix)) return
  disconnectRedis(client)
  throw new TypeError(
    'The Redis client has a keyPrefix, which BullMQ cannot work with. Remove it, and give inturn a `namespace` (INTURN_NAMESPACE) instead.',
  )
}
