import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { definitionOf, Heartbeats, heartbeatEveryMs, type WorkerHeartbeat } from '@inturn/core'
import type { MaintenanceParts } from './periodic.ts'

const beatsPerLookAround = 30
const sharedNamespace =
  "Another database's worker uses this Redis and namespace, so jobs start later. Give each database its own INTURN_NAMESPACE"

/** Tells operators that this worker runs, and what it knows. It also keeps the database's id fresh. */
export async function runHeartbeat({
  app,
  stores,
  stopped,
  onFault,
}: MaintenanceParts): Promise<void> {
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
  }
  // This is sent at once, while the connection is still open. If it is lost, the heartbeat lapses.
  stopped.addEventListener('abort', () => heartbeats.leave(worker).catch(() => {}))
  let hasWarned = false
  for (let beats = 0; !stopped.aborted; beats++) {
    // It is not awaited, since a worker is present while Postgres is silent too.
    void stores.databaseId.refresh()
    await heartbeats.send(worker).catch(onFault)
    if (!hasWarned && beats % beatsPerLookAround === 0) {
      const [other] = await heartbeats.foreign().catch(() => [])
      if (other) stores.logger.warn({ host: other.host, otherPid: other.pid }, sharedNamespace)
      hasWarned = other !== undefined
    }
    await sleep(heartbeatEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
