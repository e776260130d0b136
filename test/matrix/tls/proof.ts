import { freshFolder } from '@inturn/test-support/stores'
import { shareSystem } from '@inturn/test-support/system'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test } from 'vitest'
import { scriptedApp } from '../../apps/scripted/controls.ts'
import { issueCertificates } from './certificates.ts'

const system = shareSystem({ app: scriptedApp, apis: 1, workers: 1 })

function changed(url: string, parts: Partial<URL>): string {
  return Object.assign(new URL(url), parts).href
}

const withPostgres = (parts: Partial<URL>) => ({
  DATABASE_URL: changed(system.stores.databaseUrl, parts),
})
const withRedis = (parts: Partial<URL>) => ({ REDIS_URL: changed(system.stores.redisUrl, parts) })

async function otherAuthority(): Promise<string> {
  return (await issueCertificates(await freshFolder())).authority
}

/** Why an API with these variables does not use Redis. It starts all the same. */
async function redisComplaint(env: Record<string, string>): Promise<unknown> {
  const api = await system.startApi(env)
  await api.kill()
  return api.logs.find((line) => line.msg.startsWith('Redis is unreachable'))?.reason
}

test("all of inturn's connections to Postgres are encrypted", async () => {
  expect(await system.call('script', { keys: ['secret'] })).toMatchObject({ status: 'committed' })
  const connections = await system.sql`
    select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid)
    where datname = current_database() and application_name like 'inturn%'`
  expect([...connections]).toEqual([{ ssl: true }])
})

test('Redis listens only for TLS', async () => {
  const redis = new Redis(system.stores.redisUrl)
  onTestFinished(() => redis.disconnect())
  expect(await redis.config('GET', 'port')).toEqual(['port', '0'])
})

test('Postgres refuses a connection without TLS', async () => {
  await expect(system.startApi(withPostgres({ search: '' }))).rejects.toThrow(/no encryption/)
})

test('each store refuses a wrong password', async () => {
  const password = 'wrong'
  await expect(system.startApi(withPostgres({ password }))).rejects.toThrow(/password/)
  await expect(system.startApi(withRedis({ password }))).rejects.toThrow(/refused the credentials/)
})

test('inturn refuses a Postgres whose certificate comes from another authority', async () => {
  const search = `sslmode=verify-full&sslrootcert=${encodeURIComponent(await otherAuthority())}`
  await expect(system.startApi(withPostgres({ search }))).rejects.toThrow(/unable to verify/)
})

test('inturn refuses a Redis whose certificate comes from another authority', async () => {
  const env = { NODE_EXTRA_CA_CERTS: await otherAuthority() }
  expect(await redisComplaint(env)).toMatch(/unable to verify/)
})

test('inturn refuses either store under a name that its certificate lacks', async () => {
  const hostname = 'localhost'
  await expect(system.startApi(withPostgres({ hostname }))).rejects.toThrow(/does not match/)
  expect(await redisComplaint(withRedis({ hostname }))).toMatch(/does not match/)
})
