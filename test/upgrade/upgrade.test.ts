// Follows the changelog's upgrade steps, on the packed releases, while clients keep submitting.

import { cp, readFile, writeFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { type Command, startCommand, succeed } from '@inturn/test-support/command'
import { createHttp } from '@inturn/test-support/http'
import { freePort, freshFolder } from '@inturn/test-support/stores'
import { chooseStores } from '@inturn/test-support/system-stores'
import { expect, onTestFinished, test } from 'vitest'
import { audit } from './audit.ts'
import { accountIds, openingCents, startLoad } from './load.ts'
import { install, packCurrent, packPrevious } from './releases.ts'

const inturn = 'node_modules/.bin/inturn'
const entriesPerWorkerAndStep = 150
const patiently = { timeout: 120_000, interval: 250 }
const asOperator = { headers: { authorization: 'Bearer admin-token' } }

/** Returns the folders of one project before and after the changelog's changes to it. */
async function prepareProjects() {
  const [previous, current] = [await freshFolder(), await freshFolder()]
  await cp(join(import.meta.dirname, 'project'), previous, { recursive: true })
  const manifest = { type: 'module', dependencies: { 'drizzle-orm': '^0.45.4', zod: '^4.6.7' } }
  await writeFile(join(previous, 'package.json'), JSON.stringify(manifest))
  await install(previous, await packPrevious())

  await cp(previous, current, { recursive: true, verbatimSymlinks: true })
  await install(current, await packCurrent())
  const app = await readFile(join(current, 'app.ts'), 'utf8')
  await writeFile(join(current, 'app.ts'), app.replace('dedupeBy:', "dedupeScope: 'caller', $&"))
  return { previous, current }
}

test('an upgrade under load loses, doubles and reorders no job', { timeout: 900_000 }, async () => {
  const { previous, current } = await prepareProjects()
  const stores = await chooseStores({})
  const sql = stores.openSql()
  onTestFinished(() => sql.end({ timeout: 0 }))
  const asOwner = (cwd: string, ...args: string[]) =>
    succeed(inturn, args, { cwd, env: stores.env })

  // The APIs and workers have a role of their own, which is granted nothing after this point.
  await asOwner(previous, 'migrate', 'app.ts')
  const role = stores.namespace
  await sql.unsafe(`create role ${role} login password '${role}';
    grant usage on schema inturn, drizzle to ${role};
    grant all on all tables in schema inturn, drizzle, public to ${role};
    grant all on all sequences in schema inturn to ${role}`)
  const database = Object.assign(new URL(stores.databaseUrl), { username: role, password: role })
  const env = { ...stores.env, DATABASE_URL: database.href, INTURN_ADMIN_TOKEN: 'admin-token' }
  const ids = [...accountIds, 'held']
  await sql`insert into accounts select unnest(${ids}::text[]), ${openingCents}, 0`

  const logs: string[] = []
  async function startWorker(cwd: string): Promise<Command> {
    const worker = startCommand(inturn, ['worker', 'app.ts'], { cwd, env })
    await worker.logged('ready')
    return worker
  }
  async function startApi(cwd: string, port: number) {
    const api = startCommand(inturn, ['api', 'app.ts'], { cwd, env: { ...env, PORT: `${port}` } })
    const { url } = await api.logged('listening')
    const http = createHttp(() => [url])
    await expect.poll(() => http.get('/readyz'), patiently).toMatchObject({ status: 200 })
    return { ...api, port, url, http }
  }
  async function stop(service: Command): Promise<void> {
    service.signal('SIGTERM')
    const { code, stdout, stderr } = await service.ended
    expect(code, stdout + stderr).toBe(0)
    logs.push(...`${stdout}${stderr}`.split('\n'))
  }

  const [workers, apis] = await Promise.all([
    Promise.all([0, 1].map(() => startWorker(previous))),
    Promise.all([0, 1].map(async () => startApi(previous, await freePort()))),
  ])

  // These jobs stay as the previous release stored them until the upgrade is over.
  const { http } = apis[0]
  await http.post('/admin/keys/account:held/pause', {}, asOperator)
  const held = []
  for (const cents of [1, 2, 3]) held.push(await http.submit('adjust', { id: 'held', cents }))
  const failed = await http.call('adjust', { id: 'missing', cents: 1 })

  const { createClient } = await import(
    createRequire(join(previous, 'app.ts')).resolve('inturn/client')
  )
  const load = startLoad(apis.map(({ url }) => createClient({ url, retryForMs: 120_000 })))

  async function waitUntilEachWorkerHasWorked(): Promise<void> {
    const since = Date.now()
    for (const { pid } of workers) {
      const entries = () => sql`select from entries where pid = ${pid} and at > ${since}`
      await expect
        .poll(async () => (await entries()).length, patiently)
        .toBeGreaterThan(entriesPerWorkerAndStep)
    }
  }

  await waitUntilEachWorkerHasWorked()
  await asOwner(current, 'migrate', 'app.ts')
  await waitUntilEachWorkerHasWorked()

  // A restart or a rollback starts the previous release on the migrated database.
  await asOwner(previous, 'migrate', 'app.ts')
  await stop(workers.shift())
  workers.push(await startWorker(previous))

  // This API takes no jobs. It serves the new console while the old workers still run.
  const operator = await startApi(current, 0)
  async function read(path: string) {
    const { status, body } = await operator.http.get(path, asOperator)
    expect(status, path).toBe(200)
    return body
  }

  for (const _ of [...workers]) {
    workers.push(await startWorker(current))
    await waitUntilEachWorkerHasWorked()
    const pids = (list) => list.map(({ pid }) => pid).sort()
    await expect
      .poll(async () => pids((await read('/admin/workers')).workers), patiently)
      .toEqual(pids(workers))
    const page = await read('/admin/ui/workers')
    for (const { pid } of workers) expect(page).toContain(`${pid}`)
    await stop(workers.shift())
  }
  for (const [index, api] of apis.entries()) {
    await stop(api)
    apis[index] = await startApi(current, api.port)
    await waitUntilEachWorkerHasWorked()
  }

  await load.finish()
  await audit(sql, load)

  const [oldest] = load.accepted
  expect(await read(`/admin/jobs/${oldest.id}`)).toMatchObject({ input: oldest.input })
  expect(await read(`/admin/jobs/${held[2].id}`)).toMatchObject({
    waiting: { code: 'paused', ahead: 2 },
  })
  expect(await read('/admin/failures')).toMatchObject({ jobs: [{ id: failed.id }] })
  for (const path of [`/admin?job=${failed.id}`, '/admin/ui/failures']) {
    expect(await read(path)).toContain('There is no account')
  }
  await operator.http.post('/admin/keys/account:held/resume', {}, asOperator)
  const resumed = await Promise.all(held.map((job) => operator.http.outcome(job)))
  expect(resumed.map(({ result }) => result.balance - openingCents)).toEqual([1, 3, 6])

  await Promise.all([...workers, ...apis, operator].map(stop))
  const isError = (line: string) => /"level":[56]0/.test(line)
  expect(logs.filter((line) => isError(line) && !line.includes(failed.id))).toEqual([])
  const resends = load.accepted.flatMap(({ resentIds }) => resentIds).length
  console.log(`Audited ${load.accepted.length} jobs and ${resends} resends.`)
})
