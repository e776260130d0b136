import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { definitionOf, Heartbeats, heartbeatEveryMs, type WorkerHeartbeat } from '@inturn/core'
import type { RunningJobs } from '../reporting/running-jobs.ts'
import type { Slots } from '../scheduler/slots.ts'
import type { MaintenanceParts } from './periodic.ts'

const beatsPerCount = 30
const sharedNamespaceWarning =
  "Another database's worker uses this Redis and namespace, so jobs start later. Give each database its own INTURN_NAMESPACE"

/**
 * Sends heartbeats, which show operators that this worker is alive, which mutations it has and
 * what it is running. The same loop refreshes the database's id, counts the workers, and warns if
 * another database shares the namespace.
 */
export async function runHeartbeat({
  app,
  stores,
  fleet,
  stopped,
  onFault,
  slots,
  running,
}: MaintenanceParts & { slots: Slots; running: RunningJobs }): Promise<void> {
  const heartbeats = new Heartbeats(stores)
  const versions = Object.entries(app.mutations).map(([name, mutation]) => [
    name,
    definitionOf(mutation).version,
  ])
  const worker: WorkerHeartbeat = {
    id: randomUUID(),
    host: hostname(),
    pid: process.pid,
    startedAt: new Date().toISOString(),
    mutations: Object.fromEntries(versions),
    slots: slots.size,
  }
  // Deregister immediately, while the connection is open. If that fails, the heartbeat expires.
  stopped.addEventListener('abort', () => heartbeats.remove(worker).catch(() => {}))

  let hasWarned = false
  async function countWorkers(): Promise<void> {
    const { ours, others } = await heartbeats.listAll()
    fleet.size = ours.length
    if (hasWarned || !others[0]) return
    stores.logger.warn({ host: others[0].host, otherPid: others[0].pid }, sharedNamespaceWarning)
    hasWarned = true
  }

  for (let beats = 0; !stopped.aborted; beats++) {
    // The refresh is not awaited, so that heartbeats continue while Postgres does not respond.
    void stores.databaseId.refresh()
    const activity = {
      slotsInUse: slots.inUse,
      runningCount: running.count,
      running: running.longestRunning(),
    }
    try {
      await heartbeats.send(worker, activity)
      stores.redisOutage.recordSuccess()
    } catch (error) {
      onFault(error)
    }
    if (beats % beatsPerCount === 0) await countWorkers().catch(() => {})
    await sleep(heartbeatEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
