import { setTimeout as sleep } from 'node:timers/promises'
import { redisPrefix } from '@inturn/locks'
import { type System, shareSystem } from '@inturn/test-support/system'
import { drizzle } from 'drizzle-orm/postgres-js'
import { fenced } from 'inturn/db'
import { createLocks, type Lease } from 'inturn/locks'
import { describe, expect, onTestFinished, test } from 'vitest'
import { createGate, scriptedApp, startsOf, write, writesOn } from '../apps/scripted/controls.ts'

const patiently = { timeout: 30_000 }

/** Removes a worker's lease from Redis, and acquires the key before any other worker can. */
async function takeLease({ redis, stores }: System, key: string): Promise<Lease> {
  const locks = createLocks({ redis: stores.openRedis, namespace: stores.namespace })
  onTestFinished(() => locks.close())
  const prefix = `${redisPrefix(stores.namespace)}:locks`
  const acquiring = locks.acquire(key, { waitMs: 30_000 })
  await expect.poll(() => redis.zcard(`${prefix}:queue:${key}`), patiently).toBe(1)
  expect(await redis.del(`${prefix}:held:${key}`)).toBe(1)
  return await acquiring
}

/**
 * Takes the lease from a handler that has written and waits at a gate. After `meanwhile` the handler
 * goes on to its end. Its writes must never land, and the job must commit once the key is free.
 */
async function expectOldHolderShutOut(
  system: System,
  key: string,
  meanwhile: (lease: Lease, runId: unknown) => Promise<unknown>,
) {
  const gate = await createGate()
  const job = await system.submit('script', { keys: [key], steps: [write, gate.step, write] })
  const { runId, xid } = await system.waitForLog({ msg: 'run wrote', jobId: job.id })

  const lease = await takeLease(system, key)
  await meanwhile(lease, runId)
  gate.open()
  await system.waitForLog({ msg: 'run ended', runId })

  const fate = async () =>
    (await system.sql`select pg_xact_status(${String(xid)}::text::xid8) as fate`)[0].fate
  await expect.poll(fate, patiently).not.toBe('in progress')
  expect(await fate()).toBe('aborted')
  expect(await writesOn(system, key)).toEqual([])
  expect((await system.get(`/jobs/${job.id}`)).body.status).toBe('pending')

  await lease.release()
  const outcome = await system.outcome(job)
  expect(outcome).toMatchObject({ status: 'committed', attempts: 1 })
  expect(outcome.result.runId).not.toBe(runId)
  const landed = { label: '', jobId: job.id, runId: outcome.result.runId }
  expect(await writesOn(system, key)).toEqual([landed, landed])
  expect(system.workers.filter((worker) => worker.isRunning())).toHaveLength(3)
}

describe('with a short lease', () => {
  const leaseMs = 1_500
  const system = shareSystem({ app: scriptedApp, leaseMs })

  test('a handler that runs for three lease times runs and commits once', async () => {
    const steps = [{ do: 'sleep', ms: 3 * leaseMs }, write]
    const long = await system.submit('script', { keys: ['long'], label: 'long', steps })
    await system.waitForLog({ msg: 'run started', jobId: long.id })
    // This sends other workers to the key, which would take it if the lease lapsed.
    const next = await system.call('script', { keys: ['long'], label: 'next' })

    expect(await system.outcome(long)).toMatchObject({ status: 'committed', attempts: 1 })
    expect(await writesOn(system, 'long')).toMatchObject([{ jobId: long.id }, { jobId: next.id }])
    expect(startsOf(system, long)).toHaveLength(1)
  })

  test.each([
    ['exclusive', ['busy'], {}],
    ['shared', ['read'], { mode: 'shared' }],
    ['exclusive', ['left', 'right'], {}],
  ])('constant %s leases and constant jobs on %j both make progress', async (_, keys, options) => {
    const { stores } = system
    await using locks = createLocks({ redis: stores.openRedis, namespace: stores.namespace })
    const done = { leases: 0, jobs: 0 }
    let isOver = false
    onTestFinished(() => {
      isOver = true
    })
    const keepUp = async (side: keyof typeof done, step: () => Promise<unknown>) => {
      for (; !isOver; done[side]++) await step()
    }
    const hold = (key: string) => locks.withLock(key, () => sleep(5), options)
    const submit = async () => {
      expect(await system.call('script', { keys })).toMatchObject({ status: 'committed' })
    }
    const holders = [...keys, ...keys, ...keys].map((key) => keepUp('leases', () => hold(key)))
    const load = Promise.all([...holders, ...[1, 2, 3, 4].map(() => keepUp('jobs', submit))])
    load.catch(() => {})

    // Each side must advance while the other is in full flow.
    for (const side of ['jobs', 'leases', 'jobs'] as const) {
      const before = done[side]
      await expect.poll(() => done[side], { timeout: 15_000 }).toBeGreaterThan(before + 15)
    }
    isOver = true
    await load
  })

  test('a holder whose lease was taken is told so, and cannot commit by carrying on', async () => {
    await expectOldHolderShutOut(system, 'told', (_, runId) =>
      system.waitForLog({ msg: 'run aborted', runId }),
    )
  })
})

describe('with a lease so long that no renewal reveals its loss', () => {
  const system = shareSystem({ app: scriptedApp, leaseMs: 600_000 })

  test('a holder whose lease was taken cannot commit', async () => {
    await expectOldHolderShutOut(system, 'unaware', async () => {})
  })

  test('a new holder writes under its fence without waiting for the old one', async () => {
    const client = system.stores.openSql()
    onTestFinished(() => client.end())
    await expectOldHolderShutOut(system, 'fenced', (lease) =>
      drizzle(client).transaction((tx) => fenced(tx, lease)),
    )
  })
})
