import { freshFolder, startRedis } from '@inturn/test-support/stores'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, write } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import { expectAtWork, expectDrained, expectMovedInTime, patiently, submitLine } from './lines.ts'

const leaseMs = 1_000
const system = shareBreakableSystem({ apis: 1, workers: 2, leaseMs, proxied: ['redis'] })

// As a managed Redis does it: the address moves, and open connections stay with the old primary.
test('nothing is lost when Redis fails over to a replica that lags, and all follow it unaided', async () => {
  const args = ['--replicaof', '127.0.0.1', String(system.redisServer.port)]
  await system.redis.config('SET', 'repl-diskless-sync-delay', 0)
  const replicaServer = await startRedis({ directory: await freshFolder(), args })
  const replica = new Redis(replicaServer.url)
  onTestFinished(async () => {
    replica.disconnect()
    await replicaServer.kill()
  })
  await system.call('script', { keys: ['replicated'] })
  await expect.poll(() => replica.info('replication'), patiently).toContain('master_link_status:up')

  // The replica never hears of this job's turn, lease or fence.
  await replica.replicaof('NO', 'ONE')
  const gate = await createGate()
  const held = await submitLine(system, 'held', [{ steps: [write, gate.step] }, {}])
  const { runId } = await system.waitForLog({ msg: 'run wrote', jobId: held[0].id })

  system.toRedis.retarget(replicaServer.port)
  await system.redis.replicaof('127.0.0.1', replicaServer.port)
  const movedAt = Date.now()
  const later = await submitLine(system, 'later', [{}, {}])
  await system.waitForLog({ msg: 'run aborted', runId })
  gate.open()

  for (const [key, jobs] of Object.entries({ held, later })) {
    expectMovedInTime((await expectDrained(system, key, jobs)).at(-1), movedAt, leaseMs)
  }
  for (const worker of system.workers) await expectAtWork({ ...system, redis: replica }, worker)
})
