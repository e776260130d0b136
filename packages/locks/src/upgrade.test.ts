// During a deploy, processes of release 0.1.0 store their uncontended leases under `lone:<key>`.
import { expect, test } from 'vitest'
import { testbed } from './testbed.fixture.ts'

const attempts = {
  'an acquire': async ({ locks }) => expect(await locks.tryAcquire('a')).toBeNull(),
  'an acquire of several keys': async ({ locks }) =>
    expect(await locks.tryAcquire(['b', 'a'])).toBeNull(),
  'a shared acquire': async ({ locks }) =>
    expect(await locks.tryAcquire('a', { mode: 'shared' })).toBeNull(),
  "a worker's takeFree": async ({ worker }) =>
    expect([...(await worker.takeFree([['b', 'a']])).states.values()]).toEqual([
      'nobody',
      'direct',
    ]),
  "a worker's takers": async ({ worker }) =>
    expect(await worker.takers(['a', 'b'])).toEqual(['direct', 'nobody']),
}

test.for(Object.keys(attempts))(
  '%s finds a lease of release 0.1.0, and keeps its fence and expiry',
  async (attempt) => {
    const { client, worker, redis, prefix, leftovers } = testbed()
    const locks = client()
    const fence = 1_798_268_400_123_456
    await redis.hset(`${prefix}lone:a`, 'direct/api-1/41/random/1', fence)
    await redis.pexpire(`${prefix}lone:a`, 50_000)
    await attempts[attempt]({ locks, worker: worker() })
    expect(await leftovers()).toEqual(['held:a'])
    const state = await locks.inspect('a')
    expect(state).toMatchObject({ mode: 'exclusive', fence, holders: [{ host: 'api-1', pid: 41 }] })
    expect(state.holders[0].remainingMs).toBeGreaterThan(40_000)
    expect(state.holders[0].remainingMs).toBeLessThanOrEqual(50_000)
  },
)
