import { setTimeout as sleep } from 'node:timers/promises'
import { z } from 'zod'
import {
  aDurationMs,
  assertMigrated,
  checkOptions,
  createScraper,
  defaultRetentionMs,
  type Health,
  type Lane,
  maxRetentionMs,
  type StoreOptions,
  Stores,
  storeOptionShape,
} from '#core'
import { closePool, openAppPool } from '#db'
import { createWorkerLeases } from '#locks'
import { prune } from './chores/pruner.ts'
import { answerRollCall } from './chores/roll-call.ts'
import { sweepUntil } from './chores/sweeper.ts'
import { keepTime } from './chores/timekeeper.ts'
import { Reports, type Scene } from './reports/reports.ts'
import { WorkerMetrics } from './reports/worker-metrics.ts'
import { LockWaits } from './resources/lock-waits.ts'
import { ResourceStore } from './resources/resource-store.ts'
import { CancelWatch } from './rounds/cancel-watch.ts'
import { transactionMaker } from './rounds/drizzle-tx.ts'
import { Rounds } from './rounds/rounds.ts'
import { keepHeadroom } from './turns/headroom.ts'
import { serveLane } from './turns/lane.ts'
import { Leaser } from './turns/leaser.ts'
import { Lookout } from './turns/lookout.ts'
import { Pace } from './turns/pace.ts'
import { Slots } from './turns/slots.ts'
import { takeTurn } from './turns/take-turn.ts'
import { Visits } from './turns/visits.ts'

export interface WorkerOptions extends StoreOptions {
  /** How long a dead worker keeps its keys. Defaults to 10 000. */
  leaseMs?: number | undefined
  /** Keys worked on at once, each on a connection of its own. Defaults to 16. */
  concurrency?: number | undefined
  /** How long `close` lets running jobs finish. Defaults to 25 000. */
  drainMs?: number | undefined
  /** How long ended jobs and events are kept. Defaults to 7 days. */
  retentionMs?: number | undefined
}

export interface Worker extends AsyncDisposable {
  health(): Promise<Health>
  /** This worker's metrics, in Prometheus's text format. Resolves even with a store down. */
  metrics(): Promise<string>
  /** Takes no more work, and lets running jobs finish. After `drainMs` they are undone, at no cost. */
  close(): Promise<void>
}

const optionShape: z.ZodRawShape = {
  ...storeOptionShape,
  leaseMs: aDurationMs.int().min(100).optional(),
  concurrency: z.int().min(1).max(1_000).optional(),
  drainMs: aDurationMs.optional(),
  retentionMs: z.int().min(1_000).max(maxRetentionMs).optional(),
}

/** How long an undone transaction is given to roll back, before its connection is closed. */
const undoWithinMs = 500

/** Applies an app's jobs until it is closed. Refuses a database that is not migrated. */
export async function startWorker(options: WorkerOptions): Promise<Worker> {
  checkOptions('startWorker()', optionShape, options)
  await assertMigrated(options)
  const { app, database, redis, namespace } = options
  const { leaseMs = 10_000, concurrency = 16, drainMs = 25_000 } = options
  const { retentionMs = defaultRetentionMs } = options

  const stores = new Stores(options)
  const { turns } = stores
  const transactionPool = openAppPool(database, concurrency)
  // A slot without a connection would hold a lease and do nothing.
  const slotCount = Math.min(concurrency, transactionPool.options.max)
  const slots = new Slots(slotCount)
  const leases = createWorkerLeases({ link: stores.link, namespace, leaseMs })
  const lookout = new Lookout(app, stores.pool)
  const { rules } = lookout
  const leaser = new Leaser(leases, stores.pool, rules, slotCount)
  const pace = new Pace(app)
  const metrics = new WorkerMetrics(stores.metrics, Object.keys(app.mutations), slotCount)
  const reports = new Reports(stores, namespace, metrics)
  const onFault = (error: unknown, scene?: Scene): void => reports.fault(error, scene)
  const rounds = new Rounds({
    app,
    transactionPool,
    ownPool: stores.pool,
    cancels: new CancelWatch(stores.pool),
    lockWaits: new LockWaits(),
    pace,
    rules,
    store: new ResourceStore(app),
    onFollowUps: (...followUps) => reports.followedUp(...followUps),
    makeTx: transactionMaker(app, transactionPool),
    onStored: (...stored) => reports.stored(...stored),
  })
  const visits = new Visits({ leaser, lookout, pace, rounds, slots, turns, onFault })

  const turnParts = { lookout, slots, turns, visits }
  const serve = (lane: Lane, turnsAtOnce: number): (() => Promise<void>) =>
    serveLane({
      lane,
      redis,
      namespace,
      concurrency: turnsAtOnce,
      async onTurn(turn) {
        await takeTurn(lane, turn, turnParts).catch(onFault)
        // Take the next turn only with a slot free: until then it is any worker's.
        await slots.vacancy(lane)
      },
      onError: (error) => stores.redisOutage.failed(error),
    })
  const laneStoppers = [serve('front', Math.min(4, Math.ceil(slotCount / 4))), serve('back', 1)]
  const stopKeepingHeadroom = keepHeadroom(slots)
  const stopChores = new AbortController()
  const choreParts = { app, stores, namespace, retentionMs, leases, onFault }
  for (const chore of [keepTime, prune, answerRollCall]) void chore(stopChores.signal, choreParts)
  void sweepUntil(stopChores.signal, {
    ...choreParts,
    lookout,
    takeTurn: (turn) => takeTurn('front', turn, turnParts),
  })

  async function drain(): Promise<void> {
    stopChores.abort()
    stopKeepingHeadroom()
    const lanesStopped = Promise.all(laneStoppers.map((stop) => stop()))
    slots.close()
    const drained = visits.drain()
    await Promise.race([drained, sleep(drainMs, null, { ref: false })])
    await Promise.race([
      Promise.all([leases.close(), drained]),
      sleep(undoWithinMs, null, { ref: false }),
    ])
    await lanesStopped
    stores.postgresOutage.close()
    stores.redisOutage.close()
    await Promise.all([closePool(transactionPool), stores.close()])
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
