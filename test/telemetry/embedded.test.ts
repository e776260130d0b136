import { startProxy } from '@inturn/test-support/proxy'
import { freshDatabase, freshNamespace, testRedisUrl } from '@inturn/test-support/stores'
import { fastify } from 'fastify'
import { migrate } from 'inturn'
import { inturnApi } from 'inturn/api'
import { startWorker } from 'inturn/worker'
import { Counter, register } from 'prom-client'
import { beforeAll, expect, onTestFinished, test } from 'vitest'
import app from './app.ts'
import { samplesOf } from './samples.ts'

const options = { app, database: '', redis: testRedisUrl(), namespace: freshNamespace() }

beforeAll(async () => {
  options.database = await freshDatabase()
  await migrate(options)
})

function hostWithOwnRoutes() {
  const host = fastify()
  onTestFinished(() => host.close())
  for (const path of ['/metrics', '/healthz', '/readyz', '/docs']) host.get(path, () => 'own')
  return host
}

test('under a prefix, the plugin leaves a host its routes and its registry', async () => {
  new Counter({ name: 'inturn_repeats_total', help: "The host's." })
  onTestFinished(() => register.clear())
  const host = hostWithOwnRoutes()
  for (const prefix of ['/a', '/b'])
    await host.register(inturnApi, { ...options, prefix, adminReadToken: 'token' })
  const get = (url: string) => host.inject({ url, headers: { authorization: 'Bearer token' } })
  await host.inject({ method: 'POST', url: '/a/mutations/echo', body: { key: 'a' } })

  for (const path of ['/metrics', '/healthz', '/readyz', '/docs']) {
    expect((await host.inject(path)).body).toBe('own')
    expect((await get(`/a${path}`)).statusCode).toBe(200)
  }
  const [a, b] = await Promise.all(['/a/metrics', '/b/metrics'].map(get))
  const accepted = 'inturn_jobs_accepted_total{mutation="echo"}'
  expect([a, b].map(({ body }) => samplesOf(body)[accepted])).toEqual([1, 0])
  expect(a.body).not.toContain('process_')
  expect(register.getMetricsAsArray()).toHaveLength(1)
})

test('without a prefix, the clash is named at the start', async () => {
  const host = hostWithOwnRoutes().register(inturnApi, options)
  await expect(host.ready()).rejects.toThrow(/already declared for route '\/healthz'/)
})

test('scrapes that overlap share one read', async () => {
  let reads = 0
  // Only a scrape asks for the oldest `onEnd` call. The history reads the other gauges too.
  const isScrape = (query: string) => /min\(finished_at\).*on_end_calls/s.test(query)
  const debug = (_connection, query: string) => void (isScrape(query) && reads++)
  await using worker = await startWorker({ ...options, database: { url: options.database, debug } })
  await Promise.all(Array.from({ length: 20 }, () => worker.metrics()))
  expect(reads).toBe(1)
  await worker.metrics()
  expect(reads).toBe(2)
})

test.for([
  ['database', 'postgres', 'redis'],
  ['redis', 'redis', 'postgres'],
])('a scrape answers while the %s is silent, with nothing stale', async ([option, down, up]) => {
  const url = new URL(options[option])
  const proxy = await startProxy(Number(url.port))
  onTestFinished(() => proxy.close())
  url.port = String(proxy.port)
  const logger = { info() {}, warn() {}, error() {} }
  await using worker = await startWorker({ ...options, [option]: url.href, logger })
  const scrape = async () => samplesOf(await worker.metrics())
  const healthy = { [`inturn_store_up{store="${down}"}`]: 1, inturn_paused_keys: 0 }
  await expect.poll(scrape, { timeout: 20_000 }).toMatchObject(healthy)

  proxy.stall(true)
  const samples = await scrape()
  proxy.stall(false)
  expect(samples).toMatchObject({
    [`inturn_store_up{store="${down}"}`]: 0,
    [`inturn_store_up{store="${up}"}`]: 1,
    inturn_leases_lost_total: 0,
  })
  expect('inturn_backlog' in samples).toBe(down === 'redis')
  await expect.poll(scrape, { timeout: 20_000 }).toMatchObject(healthy)
})

test('work that is in flight when a worker closes is not logged as an outage', async () => {
  const errors = []
  const logger = { info() {}, warn() {}, error: (_fields, message) => errors.push(message) }
  const worker = await startWorker({ ...options, logger })
  await worker.close()
  // Lets the chores, which had only just begun, meet the closed connections.
  await worker.metrics()
  expect(errors).toEqual([])
})
