import { redisPrefix } from '@inturn/locks'
import { expect, test } from 'vitest'
import { createGate, startsOf, write, writesOn } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import { expectDrained, fateOf, submitLine } from './lines.ts'

// No renewal comes in time to tell a holder of its loss, so only the fence can stop it.
const system = shareBreakableSystem({ apis: 1, workers: 2, leaseMs: 600_000 })

async function fenceOf(key: string): Promise<number> {
  const [{ fence }] = await system.sql`select fence::float8 from inturn.keys where key = ${key}`
  return fence
}

/** Empties Redis under a holder that has written. A second holder must shut it out. */
async function expectHolderShutOut(
  key: string,
  empty: () => Promise<unknown>,
  starts = 2,
): Promise<void> {
  const gate = await createGate()
  const jobs = await submitLine(system, key, [{ steps: [write, gate.step] }, {}])
  const { runId, xid } = await system.waitForLog({ msg: 'run wrote', jobId: jobs[0].id })
  const [{ fence }] = await system.sql`
    select split_part(application_name, ' ', 3)::float8 as fence from pg_stat_activity
    where backend_xid = ${String(xid)}::text::xid8::xid`

  await empty()
  await system.waitForLog(
    (line) => line.msg === 'run wrote' && line.jobId === jobs[0].id && line.runId !== runId,
  )
  expect(await fateOf(system, xid)).toBe('aborted')
  // It was ended from outside, and did not merely run out of time.
  expect(system.logs({ msg: 'run aborted', runId })).toEqual([])
  gate.open()
  await system.waitForLog({ msg: 'run ended', runId })

  await expectDrained(system, key, jobs)
  expect(await writesOn(system, key)).not.toContainEqual(expect.objectContaining({ runId }))
  expect(system.logs({ msg: 'run wrote', jobId: jobs[0].id })).toHaveLength(2)
  expect(startsOf(system, jobs[0])).toHaveLength(starts)
  expect(await fenceOf(key)).toBeGreaterThan(fence)
}

test('a holder inside its transaction is outranked after Redis is flushed', async () => {
  await expectHolderShutOut('flushed', () => system.redis.flushall())
})

test('a holder inside its transaction is outranked after Redis restarts empty', async () => {
  await expectHolderShutOut('restarted', async () => {
    await system.redisServer.kill()
    await system.reviveRedis()
  })
})

test('a holder is outranked even if the emptied Redis has a clock an hour behind', async () => {
  // To the fences, a counter that ran an hour ahead and is lost looks just like that.
  const anHourAhead = (Date.now() + 3_600_000) * 1_000
  await system.redis.set(`${redisPrefix(system.stores.namespace)}:locks:fence`, anHourAhead)
  // The second run has the low fence, and is refused at its first query.
  await expectHolderShutOut('behind', () => system.redis.flushall(), 3)
  expect(await fenceOf('behind')).toBeGreaterThan(anHourAhead)
})
