import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { createGate, startsOf, write } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import { expectDrained, runningWorkers, submitLine } from './lines.ts'

const leaseMs = 1_000
const system = shareBreakableSystem({ apis: 1, workers: 0, leaseMs })

/** A lone worker that has written, and waits inside the first of a key's two jobs. */
async function startBusyWorker(key: string, drainMs: number) {
  await Promise.all(runningWorkers(system).map((worker) => worker.kill()))
  const worker = await system.startWorker({ INTURN_DRAIN_MS: drainMs })
  const gate = await createGate()
  const jobs = await submitLine(system, key, [{ steps: [write, gate.step] }, {}])
  await worker.waitForLog({ msg: 'run waiting', jobId: jobs[0].id })
  return { worker, gate, jobs }
}

// A worker that misses its deadline ends itself with code 1.
const inTime = { code: 0, signal: null }

test('a draining worker renews the lease of a long job, commits it once, and exits', async () => {
  const { worker, gate, jobs } = await startBusyWorker('draining', 25_000)
  worker.signal('SIGTERM')
  // The rival would take the key if the lease lapsed.
  const rival = await system.startWorker()
  await sleep(2.5 * leaseMs)
  gate.open()

  expect(await worker.exited).toEqual(inTime)
  await expectDrained(system, 'draining', jobs)
  expect(jobs.flatMap((job) => startsOf(system, job))).toMatchObject([
    { pid: worker.pid },
    { pid: rival.pid },
  ])
})

test.each([
  { how: 'gone', begin: () => system.redisServer.kill(), end: () => system.reviveRedis() },
  {
    how: 'frozen',
    begin: () => process.kill(system.redisServer.pid, 'SIGSTOP'),
    end: () => process.kill(system.redisServer.pid, 'SIGCONT'),
  },
])(
  'with Redis $how a draining worker exits by its deadline, and its job lands once elsewhere',
  async ({ how, begin, end }) => {
    const { worker, gate, jobs } = await startBusyWorker(how, 2 * leaseMs)
    await begin()
    worker.signal('SIGTERM')
    const exit = await worker.exited
    await end()
    expect(exit).toEqual(inTime)

    gate.open()
    await system.startWorker()
    await expectDrained(system, how, jobs)
  },
)
