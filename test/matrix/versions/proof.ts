import { execFileSync } from 'node:child_process'
import { checkout } from '@inturn/test-support/command'
import { startSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'
import { scriptedApp } from '../../apps/scripted/controls.ts'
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

test('this Node loads the built package, and the dependencies that require an ES module', () => {
  const script = `
    require('inturn')
    for (const entry of ['api', 'client', 'db', 'locks', 'testing', 'worker']) require('inturn/' + entry)
    require('@fastify/swagger-ui')
    require('@bull-board/fastify')`
  execFileSync(process.execPath, ['-e', script], { cwd: checkout })
})
