import { existsSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { livePid, stopLeftover } from '@inturn/servers'
import { startInturn } from '@inturn/test-support/command'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { linkedProject, post } from '@inturn/test-support/user-project'
import { Redis } from 'ioredis'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'

const storeNames = ['postgres', 'redis']

async function project(): Promise<string> {
  const cwd = await linkedProject()
  onTestFinished(async () => {
    for (const name of storeNames) await stopLeftover(join(cwd, '.inturn', name))
  })
  return cwd
}

async function startDev(cwd: string, env: NodeJS.ProcessEnv = {}) {
  const options = { cwd, env: { PORT: '0', ...env } }
  const dev = startInturn(['dev', '--hint', 'curl {url}/x'], options)
  const [banner] = await dev.printed(/.*inturn is running/s)
  const field = (label: string) => banner.match(RegExp(`${label} +(\\S+)`))?.[1] as string
  const workers = [...banner.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid))
  return { ...dev, banner, workers, url: field('API'), token: field('Admin token') }
}

async function storePids(cwd: string): Promise<number[]> {
  const pids = storeNames.map((name) => livePid(join(cwd, '.inturn', name, 'server.pid')))
  return (await Promise.all(pids)).filter((pid) => pid !== undefined)
}

test('Ctrl-C lets a running job finish and leaves no process, and the data is there next time', async () => {
  const cwd = await project()
  const first = await startDev(cwd)
  expect(first.banner).toContain(`curl ${first.url}/x`)
  expect(first.banner).not.toContain('in a browser')
  expect(first.workers).toHaveLength(2)
  expect(await storePids(cwd)).toHaveLength(2)
  await post(first.url, { id: 'a', by: 1, pauseMs: 1_000 }, 0)
  await first.printed(/handler pauses/)

  first.signalGroup('SIGINT')
  // Every child but the stores shares its output, so this waits for them all.
  expect(await first.ended).toMatchObject({ code: 0, stderr: '' })
  expect(await storePids(cwd)).toEqual([])

  const second = await startDev(cwd)
  expect(await post(second.url, { id: 'a', by: 1 })).toMatchObject({ result: { total: 2 } })
  expect(second.token).toBe(first.token)
  second.signal('SIGTERM')
  expect((await second.ended).stdout).not.toContain('handler pauses')
})

test('a start just works after kill -9 of the command, or of everything', async () => {
  const cwd = await project()
  const first = await startDev(cwd)
  const PORT = new URL(first.url).port
  await post(first.url, { id: 'a', by: 1 })
  first.signal('SIGKILL')

  const second = await startDev(cwd, { PORT })
  await first.ended
  expect(await post(second.url, { id: 'a', by: 1 })).toMatchObject({ result: { total: 2 } })
  second.signalGroup('SIGSTOP')
  for (const pid of await storePids(cwd)) process.kill(pid, 'SIGKILL')
  second.signalGroup('SIGKILL')

  const third = await startDev(cwd, { PORT })
  expect(await post(third.url, { id: 'a', by: 1 })).toMatchObject({ result: { total: 3 } })
  third.signalGroup('SIGKILL')
  await expect.poll(() => storePids(cwd), { timeout: 20_000 }).toEqual([])
})

test('a second start is turned away, and the first goes on', async () => {
  const cwd = await project()
  const first = await startDev(cwd)
  const { code, stderr } = await startInturn(['dev'], { cwd, env: { PORT: '0' } }).ended
  expect(stderr).toMatch(RegExp(`^.*already runs in this folder, as process ${first.pid}\\..*\n$`))
  expect(code).toBe(1)
  expect(await post(first.url, { id: 'a', by: 1 })).toMatchObject({ status: 'committed' })
})

test('the stores and the console need their generated secrets', async () => {
  const cwd = await project()
  const { url, token, banner } = await startDev(cwd)
  const board = (headers: Record<string, string>) => fetch(`${url}/admin/queues`, { headers })
  expect((await board({})).status).toBe(401)
  expect((await board({ authorization: `Bearer ${token}` })).status).toBe(200)

  const saved = await readFile(join(cwd, '.inturn/env'), 'utf8')
  const [database, redis] = [...saved.matchAll(/_URL=(.*)/g)].map(
    ([, url]) => new URL(`${url}`),
  ) as [URL, URL]
  for (const store of [database, redis]) {
    expect(banner).not.toContain(store.password)
    store.password = 'guess'
  }
  await expect(postgres(database.href)`select 1`).rejects.toThrow(/password authentication/)
  const client = new Redis(redis.href).on('error', () => {})
  await expect(client.ping().finally(() => client.disconnect())).rejects.toThrow(/WRONGPASS/)
})

test('dead workers are replaced, and a dead store stops everything with a message', async () => {
  const cwd = await project()
  const dev = await startDev(cwd, { INTURN_LEASE_MS: '1000' })
  for (const pid of dev.workers) process.kill(pid, 'SIGKILL')
  expect(await post(dev.url, { id: 'a', by: 1 })).toMatchObject({ status: 'committed' })

  process.kill((await storePids(cwd))[1] as number, 'SIGKILL')
  const { code, stderr } = await dev.ended
  expect(stderr).toMatch(/A private store has stopped. See .*redis\/server.log/)
  expect(code).toBe(1)
  expect(await storePids(cwd)).toEqual([])
})

test('with both URLs set, no private store starts', async () => {
  const cwd = await project()
  const DATABASE_URL = await freshDatabase()
  const env = { DATABASE_URL, REDIS_URL: testRedisUrl(), INTURN_NAMESPACE: freshNamespace() }
  await post((await startDev(cwd, env)).url, { id: 'a', by: 7 })

  const sql = postgres(DATABASE_URL)
  onTestFinished(() => sql.end())
  expect([...(await sql`select total from counters`)]).toEqual([{ total: 7 }])
  expect(storeNames.filter((name) => existsSync(join(cwd, '.inturn', name)))).toEqual([])
})
