import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { answerEveryMs, type PresentWorker, RollCall } from '#core'
import type { Chore } from './chore.ts'

/** Tells operators that this worker runs, and what it knows. */
export const answerRollCall: Chore = async (stopped, { app, stores, namespace, onFault }) => {
  const rollCall = new RollCall(stores.link, namespace)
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
  // Sent at once, while the connection is still open. If it is lost, the answer lapses.
  stopped.addEventListener('abort', () => rollCall.leave(worker).catch(() => {}))
  while (!stopped.aborted) {
    await rollCall.answer(worker).catch(onFault)
    await sleep(answerEveryMs, null, { signal: stopped }).catch(() => {})
  }
}
