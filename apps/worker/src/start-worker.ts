// Builds a worker from its parts, and shuts them down in order. The scheduler decides which keys
// get a lease and a slot, the executor runs their jobs, and maintenance runs beside them.

import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { checkOptions } from '@inturn/common'
import {
  assertMigrated,
  createScraper,
  defaultRetentionMs,
  durationMsSchema,
  type Health,
  LimitStore,
  maxRetentionMs,
  namesWithOnEnd,
  type StoreOptions,
  Stores,
  staticSchedulesOf,
  storeOptionShape,
} from '@inturn/core'
import { closePool, openAppPool, openOwnPool, registerOnEnd, useDrizzleTypes } from '@inturn/db'
import { createWorkerLeases } from '@inturn/locks'
import { z } from 'zod'
import { Executor } from './executor/executor.ts'
import { catchStrayErrors } from './executor/stray-work.ts'
import { runBulkRuns } from './maintenance/bulk-runs.ts'
import { runHeartbeat } from './maintenance/heartbeat.ts'
import { runHistory } from './maintenance/history.ts'
import { OnEndRunner } from './maintenance/on-end.ts'
import { runPruner } from './maintenance/pruner.ts'
import { runDeclarations, runSchedules } from './maintenance/schedules.ts'
import { runSweeper } from './maintenance/sweeper.ts'
import { runTimers } from './maintenance/timers.ts'
import { Reporter } from './reporting/reporter.ts'
import { WorkerMetrics } from './reporting/worker-metrics.ts'
import { HeadReader } from './scheduler/head-reader.ts'
import { Scheduler } from './scheduler/scheduler.ts'
import { Slots } from './scheduler/slots.ts'
import { consumeTurns } from './scheduler/turn-consumer.ts'

export interface WorkerOptions extends StoreOptions {
  /** How long a dead worker keeps its keys. Defaults to 10 000. */
  leaseMs?: number | undefined
  /** How many keys are worked on at once, each on its own connection. Defaults to 16. */
  concurrency?: number | undefined
  /** How long `close` lets running jobs finish. Defaults to 25 000. */
  drainMs?: number | undefined
  /** How long ended jobs and events are kept. Defaults to 7 days. */
  retentionMs?: number | undefined
}

export interface Worker extends AsyncDisposable {
  health(): Promise<Health>
  /** Returns this worker's metrics in Prometheus's text format, even if a store is down. */
  metrics(): Promise<string>
  /**
   * Stops taking work, and lets running jobs finish. Jobs that are still running after `drainMs`
   * are rolled back, which does not use up an attempt.
   */
  close(): Promise<void>
}

const optionShape: z.ZodRawShape = {
  ...storeOptionShape,
  leaseMs: durationMsSchema.int().min(100).optional(),
  concurrency: z.int().min(1).max(1_000).optional(),
  drainMs: durationMsSchema.optional(),
  retentionMs: z.int().min(1_000).max(maxRetentionMs).optional(),
}

/** How long an aborted transaction gets to roll back before its connection is closed. */
const rollbackTimeoutMs = 500
const effectConnections = 2

/** Applies an app's jobs until it is closed. Refuses a database that is not migrated. */
export async function startWorker(options: WorkerOptions): Promise<Worker> {
  checkOptions('startWorker()', optionShape, options)
  await assertMigrated(options)
  const { app, database, redis, namespace } = options
  const { leaseMs = 10_000, concurrency = 16, drainMs = 25_000 } = options
  const { retentionMs = defaultRetentionMs } = options
  const declared = await staticSchedulesOf(app)

  const stores = new Stores(options)
  await Promise.all([stores.databaseId.refresh(), stores.checkAtStart()])
  // No job may end in this worker before Postgres knows to record its `onEnd`.
  await registerOnEnd(stores.pool, namesWithOnEnd(app)).catch(async (error: unknown) => {
    await stores.close()
    throw error
  })
  const handlerPool = useDrizzleTypes(openAppPool(database, concurrency))
  const effectPool = openOwnPool(database, effectConnections)
  // A slot without a connection would hold a lease and do nothing.
  const slots = new Slots(Math.min(concurrency, handlerPool.options.max))
  const leases = createWorkerLeases({
    link: stores.link,
    namespace,
    leaseMs,
    database: () => stores.databaseId.last,
  })
  const metrics = new WorkerMetrics(stores.metrics, Object.keys(app.mutations), slots.size)
  const reporter = new Reporter(stores, metrics)
  const reader = new HeadReader(app, stores.pool, reporter)
  const executor = new Executor({
    app,
    handlerPool,
    effectPool,
    ownPool: stores.pool,
    leaseMs,
    reporter,
  })
  const limits = new LimitStore(app, stores)
  const scheduler = new Scheduler({
    app,
    stores,
    leases,
    leaseMs,
    limits,
    slots,
    reader,
    executor,
    reporter,
  })

  catchStrayErrors()
  const stopTakingTurns = consumeTurns({
    redis,
    namespace,
    onTurn: (turn) => scheduler.takeTurn(turn),
    onError: (error) => stores.redisOutage.recordFailure(error),
  })
  const maintenance = new AbortController()
  // Every loop below listens to the signal, and Node would warn of a leak beyond ten listeners.
  setMaxListeners(0, maintenance.signal)
  const onFault = (error: unknown): void => reporter.fault(error)
  const fleet = { size: 1 }
  const parts = { app, stores, leases, retentionMs, fleet, stopped: maintenance.signal, onFault }
  for (const run of [
    runSweeper,
    runTimers,
    runSchedules,
    runDeclarations,
    runPruner,
    runBulkRuns,
    runHeartbeat,
    runHistory,
  ]) {
    void run({ ...parts, scheduler, reader, limits, declared, slots, running: reporter.running })
  }
  const onEndStopped = new OnEndRunner({ app, stores, reporter, slots, leaseMs }).run(
    maintenance.signal,
  )

  async function drain(): Promise<void> {
    maintenance.abort()
    const turnsStopped = stopTakingTurns()
    const drained = Promise.all([scheduler.drain(), onEndStopped])
    await Promise.race([drained, sleep(drainMs, null, { ref: false })])
    await Promise.race([
      Promise.all([leases.close(), drained]),
      sleep(rollbackTimeoutMs, null, { ref: false }),
    ])
    await Promise.all([turnsStopped, reporter.flush()])
    stores.postgresOutage.close()
    stores.redisOutage.close()
    await Promise.all([closePool(handlerPool), closePool(effectPool), stores.close()])
  }

  let closing: Promise<void> | undefined
  const close = (): Promise<void> => {
    closing ??= drain()
    return closing
  }
  return {
    health: () => stores.health(),
    metrics: createScraper(stores),
    close,
    [Symbol.asyncDispose]: close,
  }
}
