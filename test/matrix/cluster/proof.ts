import { defineApp, migrate } from '@inturn/core'
import { redisPrefix } from '@inturn/locks'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { startSystem } from '@inturn/test-support/system'
import { startWorker } from '@inturn/worker'
import { Redis } from 'ioredis'
import { pino } from 'pino'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, scriptedApp } from '../../apps/scripted/controls.ts'

function open(address: string): Redis {
  const client = new Redis(address)
  onTestFinished(() => client.disconnect())
  return client
}

// Other tests leave the node to chance, and a plain client would do for the first node.
test.for([0, 1, 2])('a namespace on node %i has its turns and leases there', async (index) => {
  const seed = open(testRedisUrl())
  const ranges = (await seed.cluster('SLOTS')).sort(([a], [b]) => a - b)
  const nodes = ranges.map(([, , primary]) => open(`redis://127.0.0.1:${primary?.[1]}`))
  expect(new Set(nodes.map((node) => node.options.port)).size).toBe(3)

  const [firstSlot, lastSlot] = ranges[index]
  let namespace: string
  let slot: number
  do {
    namespace = freshNamespace()
    slot = await seed.cluster('KEYSLOT', redisPrefix(namespace))
  } while (slot < firstSlot || slot > lastSlot)

  const env = { INTURN_NAMESPACE: namespace }
  await using system = await startSystem({ app: scriptedApp, apis: 1, workers: 1, env })
  const gate = await createGate()
  const job = await system.submit('script', { keys: ['here'], steps: [gate.step] })
  await system.waitForLog({ msg: 'run started', jobId: job.id })

  const prefix = redisPrefix(namespace)
  const keys = await Promise.all(nodes.map((node) => node.keys(`*${namespace}*`)))
  expect(keys[index]).toContain(`${prefix}:locks:held:here`)
  expect(keys[index]).toContain(`${prefix}:bull:turns:id`)
  expect(keys.flat()).toEqual(keys[index])

  // Waiters also poll, so only the subscription itself shows that announcements can reach them.
  const outcome = system.outcome(job)
  const channels = async () =>
    (await Promise.all(nodes.map((node) => node.pubsub('CHANNELS')))).flat()
  await expect.poll(channels, { timeout: 30_000 }).toContain(`${prefix}:ended`)
  gate.open()
  expect(await outcome).toMatchObject({ status: 'committed' })
})

test('a URL that names a node which lacks the namespace is not ready, and says why', async () => {
  const seed = open(testRedisUrl())
  let namespace: string
  do namespace = freshNamespace()
  while (
    await seed.exists(redisPrefix(namespace)).then(
      () => true,
      () => false,
    )
  )
  const app = defineApp({ mutations: {} })
  const options = { app, database: await freshDatabase(), redis: testRedisUrl(), namespace }
  await migrate(options)
  await using worker = await startWorker({ ...options, logger: pino({ level: 'silent' }) })
  const problems = [expect.stringContaining('a node of a Cluster')]
  expect(await worker.health()).toEqual({ postgres: true, redis: false, problems })
})
