import { atOnce, range } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'
import { createGate, labelsOn, startsOf, write } from '../apps/scripted/controls.ts'
import { expectDrained, faultsApp, runningWorkers, submitLine } from './lines.ts'

const system = shareSystem({ app: faultsApp, apis: 1, workers: 0, leaseMs: 1_000 })

async function killWorkers(): Promise<void> {
  await Promise.all(runningWorkers(system).map((worker) => worker.kill()))
}

/** Keeps one worker running until `work` is done, as a supervisor would. Counts its deaths. */
async function supervise(work: Promise<unknown>): Promise<number> {
  const done = work.then(() => 'done')
  for (let deaths = 0; ; deaths++) {
    const worker = await system.startWorker()
    if ((await Promise.race([done, worker.exited])) === 'done') return deaths
  }
}

test('50 backlogs drain unaided, in order and once, while workers are killed and replaced', async ({
  onTestFinished,
}) => {
  onTestFinished(killWorkers)
  // Each line stops at three gates, so that every kill finds work that is under way.
  const gates = await atOnce(3, createGate)
  const scripts = gates.flatMap((gate) => [{}, {}, { steps: [write, gate.step] }, {}])
  const lines = await atOnce(50, (index) => submitLine(system, `backlog ${index}`, scripts))

  for (const [round, gate] of gates.entries()) {
    const workers = await atOnce(2, () => system.startWorker())
    const atGate = { msg: 'run waiting', label: String(4 * round + 2) }
    await Promise.any(workers.map((worker) => worker.waitForLog(atGate)))
    await killWorkers()
    gate.open()
  }
  await atOnce(2, () => system.startWorker())

  await atOnce(50, (index) => expectDrained(system, `backlog ${index}`, lines[index]))
})

test('a handler that always exits its process fails alone, whatever runs before, behind or beside it', async ({
  onTestFinished,
}) => {
  onTestFinished(killWorkers)
  // Its neighbours outlast it, so that they die with it for as long as they share its process.
  const neighbour = { steps: [write, { do: 'sleep', ms: 700 }] }
  const deadly = { steps: [write, { do: 'sleep', ms: 300 }, { do: 'exit' }] }
  const line = await submitLine(system, 'deadly', [{}, {}, deadly, {}, {}])
  const beside = await atOnce(3, (index) => submitLine(system, `beside ${index}`, [neighbour, {}]))

  const deaths = await supervise(
    Promise.all([line, ...beside].flat().map((job) => system.outcome(job))),
  )

  const [culprit] = line.splice(2, 1)
  expect(await system.outcome(culprit)).toMatchObject({
    status: 'failed',
    error: { code: 'crashed' },
  })
  expect(deaths).toBe(5)
  await expectDrained(system, 'deadly', line)
  expect(await labelsOn(system, 'deadly')).toEqual(['0', '1', '3', '4'])
  for (const index of range(3)) {
    await expectDrained(system, `beside ${index}`, beside[index])
    expect(startsOf(system, beside[index][0]).length).toBeGreaterThan(1)
  }
})

test('a handler that always blocks its lone worker past the lease fails, and its line moves on', async ({
  onTestFinished,
}) => {
  onTestFinished(killWorkers)
  const blocking = { steps: [write, { do: 'blockEventLoop', ms: 1_200 }] }
  const [culprit, next] = await submitLine(system, 'blocking', [blocking, {}])
  await system.startWorker()

  expect(await system.outcome(culprit)).toMatchObject({
    status: 'failed',
    error: { code: 'crashed' },
  })
  await system.outcome(next)
  expect(await labelsOn(system, 'blocking')).toEqual(['1'])
})
