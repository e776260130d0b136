import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { Heartbeats, heartbeatEveryMs, type PresentWorker } from '#core'
import type { MaintenanceParts } from './periodic.ts'

/** Tells operators that this worker runs, and what it knows. */
export async function runHeartbeat({
  app,
  stores,
  stopped,
  onFault,
}: MaintenanceParts): Promise<void> {
  const heartbeats = new Heartbeats(stores.link, stores.namespace)
  const versions = Object.entries(app.mutations).map(([name, mutation]) => [
    name,
    mutation['~definition'].version,
  ])
  const worker: PresentWorker = {
    id: randomUUID(),
    host: hostname(),
    pid: process.pid,
    startedAt: new Date().toISOString(),
    mutations: Object.fromEntries(versions),
  }
  // This is sent at once, while the connection is still open. If it is lost, the heartbeat lapses.
  stopped.addEventListener('abort', () => heartbeats.leave(worker).catch(() => {}))
  while (!stopped.aborted) {
    await heartbeats.send(worker).catch(onFault)
    await sleep(heartbeatEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
