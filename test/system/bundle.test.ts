import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startCommand } from '@inturn/test-support/command'
import {
  freshFolder,
  freshNamespace,
  migratedDatabase,
  testRedisUrl,
} from '@inturn/test-support/stores'
import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { build } from 'esbuild'
import { createClient } from 'inturn/client'
import { beforeAll, describe, expect, test } from 'vitest'

const source = `
import { createServer } from 'node:http'
import { defineApp, mutation } from 'inturn'
import { createHandler } from 'inturn/api'
import { startWorker } from 'inturn/worker'
import { z } from 'zod'

const double = mutation({
  input: z.int(),
  key: () => 'numbers',
  run(number, { emit }) {
    emit('doubled', number)
    return number * 2
  },
})
const app = defineApp({ mutations: { double }, canWatch: () => true })

async function main([stores, options]) {
  const handler = await createHandler({ app, ...stores, ...options })
  const worker = await startWorker({ app, ...stores })
  const server = createServer(handler.node).on('upgrade', handler.upgrade)
  server.listen(0, '127.0.0.1', () => console.log('port ' + server.address().port + '.'))
  process.once('SIGTERM', () => {
    server.close()
    handler.close()
    worker.close()
  })
}
main(JSON.parse(process.argv[2]))
`

// Fastify and other CommonJS libraries call `require`, which an ES module does not have.
const defineRequire =
  "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);"

describe.for([
  { format: 'esm', file: 'server.mjs', banner: defineRequire },
  { format: 'cjs', file: 'server.cjs', banner: '' },
] as const)('a bundle in the $format format, with no node_modules', ({ format, file, banner }) => {
  let bundle: Uint8Array
  beforeAll(async () => {
    const { outputFiles } = await build({
      stdin: { contents: source, resolveDir: checkout },
      bundle: true,
      platform: 'node',
      format,
      banner: { js: banner },
      minify: format === 'esm',
      write: false,
      logLevel: 'error',
    })
    bundle = outputFiles[0].contents
  })

  async function start(options: object) {
    const [cwd, database] = [await freshFolder(), await migratedDatabase()]
    await writeFile(join(cwd, file), bundle)
    const stores = { database, redis: testRedisUrl(), namespace: freshNamespace() }
    const args = [file, JSON.stringify([stores, options])]
    return startCommand('node', args, { cwd, env: { NODE_PATH: '' } })
  }

  test('serves and runs jobs, and exits after close while streams are open', async () => {
    const server = await start({ docs: false, admin: false, adminToken: 'secret' })
    const url = `http://127.0.0.1:${(await server.printed(/port (\d+)\./))[1]}`
    const stream = await openStream(url + eventsPath('numbers'))
    const stomp = await openStomp(url)
    expect(await createClient({ url }).call('double', 21)).toMatchObject({ result: 42 })
    expect(await stream.events.atLeast(1)).toMatchObject([{ event: 'doubled', data: '21' }])
    const headers = { authorization: 'Bearer secret' }
    expect((await fetch(`${url}/metrics`, { headers })).status).toBe(200)
    expect((await fetch(`${url}/admin`, { headers })).status).toBe(404)

    server.signal('SIGTERM')
    expect(await server.ended).toMatchObject({ code: 0, stderr: '' })
    expect(await stomp.closed).toBe(1001)
  })

  test.for([
    { route: '/docs', options: {} },
    { route: '/admin', options: { docs: false, adminToken: 'secret' } },
  ])('says why it cannot serve $route', async ({ route, options }) => {
    const { code, stderr } = await (await start(options)).ended
    expect(stderr).toContain(`Error: ${route} cannot be served from a bundle, because`)
    expect(code).toBe(1)
  })
})
