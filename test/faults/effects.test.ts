import { startSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

const options = { app: 'test/faults/effects-app.ts', apis: 1, leaseMs: 1_000 }

async function followUpsOf(system, { id }) {
  return (await system.sql`select input from inturn.jobs where parent_id = ${id}`).map(
    ({ input }) => input,
  )
}

test("another worker takes over a frozen one's effect, and only its run is stored", async () => {
  await using system = await startSystem({ ...options, workers: 2 })
  const job = await system.submit('call', { ms: 500 })
  const { pid } = await system.waitForLog('calling')
  const frozen = system.workers.find((worker) => worker.pid === pid)
  const other = system.workers.find((worker) => worker.pid !== pid)
  frozen.signal('SIGSTOP')
  await other.waitForLog('calling')
  frozen.signal('SIGCONT')

  expect(await system.outcome(job)).toMatchObject({ result: other.pid, attempts: 1 })
  await frozen.waitForLog({ level: 40 })
  expect(await followUpsOf(system, job)).toEqual([other.pid])
})

test('an effect that always exits its process fails, and one that died beside it does not', async () => {
  await using system = await startSystem({ ...options, workers: 0 })
  const deadly = await system.submit('call', { ms: 200, exits: true })
  const innocent = await system.submit('call', { ms: 700 })
  const outcomes = Promise.all([deadly, innocent].map((job) => system.outcome(job)))
  const done = outcomes.then(() => 'done')
  let deaths = 0
  while ((await Promise.race([done, (await system.startWorker()).exited])) !== 'done') deaths++

  expect(await outcomes).toMatchObject([
    { status: 'failed', error: { code: 'crashed' } },
    { status: 'committed', attempts: 1 },
  ])
  expect(deaths).toBe(5)
  expect(system.logs({ msg: 'calling', job: innocent.id }).length).toBeGreaterThan(1)
  expect(await followUpsOf(system, deadly)).toEqual([])
  expect(await followUpsOf(system, innocent)).toHaveLength(1)
}, 150_000)
