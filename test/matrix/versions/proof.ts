import { expect, test } from 'vitest'
import { scriptedApp } from '../../apps/scripted/controls.ts'
import { startSystem } from '../../support/system.ts'
import { chosenSetup } from '../setups.ts'

test('Node and both stores report the versions that were asked for', async () => {
  await using system = await startSystem({ app: scriptedApp, apis: 0, workers: 0 })
  const [{ server_version: postgres }] = await system.sql`show server_version`
  const info = await system.redis.info('server')
  const reported = (name: string) => info.match(RegExp(`^${name}_version:(\\S+)`, 'm'))?.[1]
  // APIs and workers run on the same executable as this test.
  const { node } = process.versions

  expect({ node, postgres, redis: reported('redis'), valkey: reported('valkey') }).toMatchObject({
    ...chosenSetup().versions,
  })
})
