import { setTimeout as sleep } from 'node:timers/promises'
import { catalog } from './contenders/catalog.ts'
import { inturnSlots, type Setup } from './contenders/contender.ts'
import type { Member } from './processes/crews.ts'
import type { IdleWorkerRow } from './rows.ts'
import { resetStores } from './stores/reset.ts'
import type { Bench, Cell, Trial } from './trial.ts'
import { auditOutcomes } from './work/audit.ts'

const jobsBeforeIdling = 100
/** The worker gets this long to finish what its last jobs left to do. */
const restMs = 5_000

/** Counts the Redis commands of one worker that has run some jobs, and has no more and no clients. */
export async function runIdleWorkerTrial(
  { stores, crews, windowMs }: Bench,
  row: IdleWorkerRow,
  cell: Cell,
  round: number,
): Promise<Trial> {
  const crew = await crews.of(cell.contender, 1)
  const [worker] = crew.workers as [Member]
  const setup: Setup = {
    ...stores.urls,
    clients: row.clients,
    isContended: false,
    slots: inturnSlots,
    httpPort: 0,
  }
  await resetStores(stores.sql, stores.redis, catalog[cell.contender])
  await worker.call('serve', setup)
  const tally = await crew.client.call('runUntimed', { setup, jobs: jobsBeforeIdling })
  await sleep(restMs)

  // Redis's own counters do not tell a client's commands from a script's, and MONITOR does.
  const monitor = await stores.redis.monitor()
  const commands = { sent: 0, scripted: 0 }
  monitor.on('monitor', (_time: string, _command: string[], source: string) => {
    commands[source === 'lua' ? 'scripted' : 'sent']++
  })
  const openedAt = performance.now()
  await sleep(windowMs)
  const seconds = (performance.now() - openedAt) / 1_000
  const idling = {
    sentPerSecond: commands.sent / seconds,
    scriptedPerSecond: commands.scripted / seconds,
  }
  monitor.disconnect()

  const peakBytes = await worker.call('stopServing')
  await auditOutcomes(stores.sql, tally)
  return {
    ...cell,
    round,
    rate: Number.NaN,
    p50Ms: Number.NaN,
    p99Ms: Number.NaN,
    workerMb: peakBytes / 1e6,
    connections: Number.NaN,
    perJob: undefined,
    idling,
  }
}
