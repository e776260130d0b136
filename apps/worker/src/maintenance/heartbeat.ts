import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { definitionOf, Heartbeats, heartbeatEveryMs, type WorkerHeartbeat } from '@inturn/core'
import type { RunningJobs } from '../reporting/running-jobs.ts'
import type { Slots } from '../scheduler/slots.ts'
import type { MaintenanceParts } from './periodic.ts'

const beatsPerNamespaceCheck = 30
const sharedNamespaceWarning =
  "Another database's worker uses this Redis and namespace, so jobs start later. Give each database its own INTURN_NAMESPACE"

/**
 * Sends heartbeats, which show operators that this worker is alive, which mutations it has and
 * what it is running. The same loop refreshes the database's id, and warns if another database
 * shares the namespace.
 */
export async function runHeartbeat({
  app,
  stores,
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
  for (let beats = 0; !stopped.aborted; beats++) {
    // The refresh is not awaited, so that heartbeats continue while Postgres does not respond.
    void stores.databaseId.refresh()
    const activity = {
      slotsInUse: slots.inUse,
      runningCount: running.count,
      running: running.longestRunning(),
    }
    await heartbeats.send(worker, activity).catch(onFault)
    if (!hasWarned && beats % beatsPerNamespaceCheck === 0) {
      const [other] = await heartbeats.listOnOtherDatabases().catch(() => [])
      if (other)
        stores.logger.warn({ host: other.host, otherPid: other.pid }, sharedNamespaceWarning)
      hasWarned = other !== undefined
    }
    await sleep(heartbeatEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
