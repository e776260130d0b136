import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { checkout, startInturn } from '@inturn/test-support/command'
import { freePort, freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { counterApp, linkedProject, post } from '@inturn/test-support/user-project'
import { expect, test } from 'vitest'

interface Project {
  files?: Record<string, string>
  env?: NodeJS.ProcessEnv
}

async function migratedProject({ files, env }: Project = {}) {
  const cwd = await linkedProject(files)
  const options = {
    cwd,
    env: {
      DATABASE_URL: await freshDatabase(),
      REDIS_URL: testRedisUrl(),
      INTURN_NAMESPACE: freshNamespace(),
      PORT: '0',
      INTURN_WORKER_PORT: '0',
      ...env,
    },
  }
  expect(await startInturn(['migrate'], options).ended).toMatchObject({ code: 0, stderr: '' })
  return options
}

async function runningSystem(project?: Project) {
  const options = await migratedProject(project)
  const api = startInturn(['api'], options)
  const worker = startInturn(['worker'], options)
  const [{ url }, ready] = await Promise.all([api.logged('listening'), worker.logged('ready')])
  return { options, api, worker, url, workerUrl: ready.url }
}

const statusOf = async (url: string) => (await fetch(url)).status

test('--help lists the commands, and --version gives the version', async () => {
  const { version } = JSON.parse(await readFile(join(checkout, 'package.json'), 'utf8'))
  const help = await startInturn(['--help'], { cwd: checkout }).ended
  expect(help.stdout).toMatch(/dev .*api .*worker .*migrate .*DATABASE_URL/s)
  const printed = await startInturn(['--version'], { cwd: checkout }).ended
  expect(printed).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' })
})

test('a second migrate applies nothing', async () => {
  const { stdout } = await startInturn(['migrate'], await migratedProject()).ended
  expect(stdout).toBe('The database is up to date.\n')
})

test.for(['module', 'commonjs'])('a TypeScript app in a %s project runs jobs', async (type) => {
  const routes = "export const routes = async (http: any) => { http.get('/hi', async () => 'hi') }"
  const { url } = await runningSystem({
    files: {
      'package.json': JSON.stringify({ type }),
      'app.ts': `${counterApp}\n${routes}`,
    },
  })
  expect(await post(url, { id: 'a', by: 2 })).toMatchObject({ result: { total: 2 } })
  expect(await post(url, { id: 'a', by: -1 })).toMatchObject({ status: 'rejected' })
  expect(await (await fetch(`${url}/hi`)).text()).toBe('hi')
})

test("a CommonJS app gets the command's own inturn and drizzle-orm", async () => {
  const files = {
    'app.cjs': `
      const { defineApp } = require('inturn')
      globalThis.required = { defineApp, SQL: require('drizzle-orm').SQL }
      module.exports = defineApp({ mutations: {} })`,
    'compare.mjs': `
      import { SQL } from 'drizzle-orm'
      import { defineApp } from 'inturn'
      export { default } from './app.cjs'
      console.log('shared', required.defineApp === defineApp, required.SQL === SQL)`,
  }
  const options = await migratedProject({ files })
  expect(await startInturn(['migrate', 'app.cjs'], options).ended).toMatchObject({ code: 0 })
  const { stdout } = await startInturn(['migrate', 'compare.mjs'], options).ended
  expect(stdout).toContain('shared true true')
})

test('the `connections` export takes the place of the variables', async () => {
  const connections = `
    import { Redis } from 'ioredis'
    export const connections = {
      database: { url: '${await freshDatabase()}', max: 4 },
      redis: () => new Redis('${testRedisUrl()}'),
    }`
  const env = { DATABASE_URL: 'unused', REDIS_URL: '' }
  const { url } = await runningSystem({ files: { 'app.ts': counterApp + connections }, env })
  expect(await post(url, { id: 'a', by: 1 })).toMatchObject({ status: 'committed' })
})

test('with Redis down both services start and stop, and only the API is ready', async () => {
  const REDIS_URL = `redis://:hunter2@127.0.0.1:${await freePort()}`
  const { api, worker, url, workerUrl } = await runningSystem({ env: { REDIS_URL } })
  expect(await post(url, { id: 'a', by: 1 }, 0)).toMatchObject({ status: 'pending' })
  const probes = [`${url}/readyz`, `${workerUrl}/healthz`, `${workerUrl}/readyz`]
  expect(await Promise.all(probes.map(statusOf))).toEqual([200, 200, 503])

  for (const service of [api, worker]) {
    service.signal('SIGTERM')
    const { code, stdout, stderr } = await service.ended
    expect(code).toBe(0)
    expect(stdout).toContain('Redis is unreachable')
    expect(stdout + stderr).not.toContain('hunter2')
  }
})

test('on SIGTERM the API answers a request in flight, then exits', async () => {
  const slow = `export const routes = async (http: any) => {
    http.get('/slow', async () => { console.log('route pauses'); await sleep(700); return 'done' })
  }`
  const options = await migratedProject({ files: { 'app.ts': counterApp + slow } })
  const api = startInturn(['api'], options)
  const { url } = await api.logged('listening')
  const reply = fetch(`${url}/slow`).then((response) => response.text())
  await api.printed(/route pauses/)

  api.signal('SIGTERM')
  expect(await reply).toBe('done')
  const answeredAt = performance.now()
  expect((await api.ended).code).toBe(0)
  expect(performance.now() - answeredAt).toBeLessThan(3_000)
})

test('a worker finishes its running job through repeated signals, and is not ready meanwhile', async () => {
  const { worker, url, workerUrl } = await runningSystem()
  expect(await statusOf(`${workerUrl}/readyz`)).toBe(200)
  const outcome = post(url, { id: 'a', by: 1, pauseMs: 1_500 })
  await worker.printed(/handler pauses/)

  worker.signal('SIGINT')
  await worker.logged('stopping')
  worker.signal('SIGINT')
  expect(await statusOf(`${workerUrl}/readyz`)).toBe(503)
  expect(await outcome).toMatchObject({ status: 'committed' })
  expect((await worker.ended).code).toBe(0)
})

test('a worker exits by its deadline though a handler never ends', async () => {
  const { worker, url } = await runningSystem({ env: { INTURN_DRAIN_MS: '300' } })
  await post(url, { id: 'a', by: 1, pauseMs: 600_000 }, 0)
  await worker.printed(/handler pauses/)

  const signalledAt = performance.now()
  worker.signal('SIGTERM')
  expect((await worker.ended).code).toBe(0)
  expect(performance.now() - signalledAt).toBeLessThan(4_000)
})
