import { atOnce, range } from '@inturn/test-support/crowd'
import { type System, startSystem } from '@inturn/test-support/system'
import { createLocks } from 'inturn/locks'
import { expect, test } from 'vitest'
import { faultsApp } from './lines.ts'

const keys = range(200).map((index) => `busy ${index}`)
const jobsPerKeyInBatch = 5

// A system each, since the backlogs are never worked off.
const start = () => startSystem({ app: faultsApp, apis: 1, workers: 2 })

async function submitBacklogs(system: System, jobsPerKey: number, steps: object[]): Promise<void> {
  const oneEach = keys.map((key) => ({ mutation: 'script', input: { keys: [key], steps } }))
  const jobs = range(jobsPerKeyInBatch).flatMap(() => oneEach)
  for (let sent = 0; sent < jobsPerKey; sent += jobsPerKeyInBatch) {
    expect((await system.post('/mutations', { jobs })).status).toBe(202)
  }
}

/** The cold key ends before any of the others has run out of work. */
async function expectColdKeyServed(system: System): Promise<void> {
  expect((await system.call('script', { keys: ['cold'] })).status).toBe('committed')
  const busy = await system.sql`select distinct key from inturn.line`
  expect(busy).toHaveLength(keys.length)
}

test.each([
  { kind: 'hot', jobsPerKey: 150, ms: 20 },
  { kind: 'slow', jobsPerKey: 25, ms: 150 },
])('a cold key finishes while 200 $kind keys keep two workers busy', async ({ jobsPerKey, ms }) => {
  await using system = await start()
  await submitBacklogs(system, jobsPerKey, [{ do: 'sleep', ms }])
  for (const worker of system.workers) await worker.waitForLog('run ended')

  await expectColdKeyServed(system)
})

test('a cold key finishes while 200 keys with backlogs are locked', async () => {
  await using system = await start()
  const { openRedis, namespace } = system.stores
  await using locks = createLocks({ redis: openRedis, namespace })
  await atOnce(keys.length, (index) => locks.acquire(keys[index]))
  await submitBacklogs(system, 10, [])

  await expectColdKeyServed(system)
  expect(system.logs('run started')).toHaveLength(1)
})
