// Answers a Prometheus scrape with the process's counters and with gauges that are read from the
// stores.

import { setTimeout as sleep } from 'node:timers/promises'
import { type Gauges, isUnreachable, readGauges, readOldestOnEndSeconds } from '@inturn/db'
import { collectDefaultMetrics, Gauge, Registry } from 'prom-client'
import type { Stores } from '../stores/stores.ts'
import { safeErrorName } from './log.ts'

export const metricsContentType: string = Registry.PROMETHEUS_CONTENT_TYPE

/**
 * A store that takes longer than this is reported as down, because a scrape that timed out would
 * report nothing.
 */
const timeoutMs = 2_000

type GaugeField = Exclude<keyof Gauges, 'oldestKey'>

const gaugeNames: Record<GaugeField, [name: string, help: string]> = {
  backlog: ['inturn_backlog', 'Jobs in line.'],
  oldestSeconds: ['inturn_oldest_pending_age_seconds', 'How long the oldest job has been in line.'],
  delayed: ['inturn_delayed_jobs', 'Jobs that have yet to join their lines.'],
  pausedKeys: ['inturn_paused_keys', 'Keys that wait to be resumed.'],
  stuckSchedules: ['inturn_stuck_schedules', 'Schedules whose due tick cannot become a job.'],
}

let processRegistry: Registry | undefined

/**
 * Adds CPU, memory and event loop metrics to every scrape. Call it only in a process that inturn
 * owns.
 */
export function collectProcessMetrics(): void {
  if (processRegistry) return
  processRegistry = new Registry()
  collectDefaultMetrics({ register: processRegistry })
  // These gauges are named like counters, which promtool rejects. Each is only the sum of another
  // gauge.
  for (const name of ['handles', 'requests', 'resources']) {
    processRegistry.removeSingleMetric(`nodejs_active_${name}_total`)
  }
}

/** Returns a function that answers a scrape. Overlapping calls share one read of the stores. */
export function createScraper(stores: Stores): () => Promise<string> {
  let inFlight: Promise<string> | undefined
  return () => {
    inFlight ??= scrape(stores).finally(() => {
      inFlight = undefined
    })
    return inFlight
  }
}

async function scrape(stores: Stores): Promise<string> {
  const registries = [await readStores(stores), stores.metrics.registry, processRegistry]
  return await Registry.merge(registries.filter((it) => it !== undefined)).metrics()
}

/**
 * Builds a new registry each time, so that a gauge that could not be read is absent instead of
 * stale or zero.
 */
async function readStores(stores: Stores): Promise<Registry> {
  const registry = new Registry()
  const registers = [registry]
  const help = 'Whether the store answered this scrape, and would let a job run.'
  const up = new Gauge({ name: 'inturn_store_up', help, labelNames: ['store'], registers })
  for (const store of ['postgres', 'redis']) up.set({ store }, 0)

  async function checkPostgres(): Promise<void> {
    up.set({ store: 'postgres' }, Number((await stores.readiness.postgres()).works))
  }

  async function readPostgres(): Promise<void> {
    // This comes first, because an old snapshot is a likely reason for the others to time out.
    await readSnapshotAge().catch((error: unknown) =>
      isUnreachable(error) ? Promise.reject(error) : warn(error),
    )
    const gauges = await readGauges(stores.pool)
    for (const [field, [name, help]] of Object.entries(gaugeNames)) {
      new Gauge({ name, help, registers }).set(gauges[field as GaugeField])
    }
    const seconds = await readOldestOnEndSeconds(stores.pool)
    const help = 'How long ago the oldest job ended whose onEnd has yet to succeed.'
    new Gauge({ name: 'inturn_oldest_on_end_age_seconds', help, registers }).set(seconds)
  }

  async function readSnapshotAge(): Promise<void> {
    const [oldest] = await stores.snapshots.read(stores.pool)
    const help = 'How long the oldest snapshot or transaction has kept Postgres from cleaning up.'
    const name = 'inturn_oldest_snapshot_age_seconds'
    new Gauge({ name, help, registers }).set(oldest?.seconds ?? 0)
  }

  function warn(error: unknown): void {
    if (isUnreachable(error)) return
    stores.logger.warn({ cause: safeErrorName(error) }, 'The gauges could not be read')
  }

  const reads = Promise.allSettled([
    stores.readiness.redis().then(({ works }) => up.set({ store: 'redis' }, Number(works))),
    checkPostgres(),
    readPostgres().catch(warn),
  ])
  await Promise.race([reads, sleep(timeoutMs, null, { ref: false })])
  return registry
}
