import { readFileSync } from 'node:fs'
import { shareSystem } from '@inturn/test-support/system'
import { beforeAll, expect, test } from 'vitest'
import { parse } from 'yaml'
import { promtool } from '../deploy/promtool.ts'
import { samplesOf } from './samples.ts'

const env = { INTURN_WORKER_PORT: 0, INTURN_ADMIN_READ_TOKEN: 'token' }
const system = shareSystem({ app: 'test/telemetry/app.ts', apis: 1, workers: 1, env })

beforeAll(() => promtool(['--version']), 600_000)

/** The API's, then the worker's. */
async function scrapes(): Promise<string[]> {
  const urls = [system.apis[0].url, (await system.waitForLog('ready')).url]
  const headers = [{ authorization: 'Bearer token' }, {}]
  const replies = await Promise.all(
    urls.map((url, at) => fetch(`${url}/metrics`, { headers: headers[at] })),
  )
  for (const { headers } of replies)
    expect(headers.get('content-type')).toMatch(/^text\/plain; version=0.0.4/)
  return await Promise.all(replies.map((reply) => reply.text()))
}

const ownSeries = (texts: string[]) =>
  texts.map((text) => Object.keys(samplesOf(text)).filter((name) => name.startsWith('inturn_')))

test('before any job, every series that an alert reads is there', async () => {
  const series = ownSeries(await scrapes()).flat()
  const { groups } = parse(
    readFileSync(new URL('../../deploy/alerts.yml', import.meta.url), 'utf8'),
  )
  const rules = groups.flatMap(({ rules }) => rules.map(({ expr }) => expr)).join('\n')
  const selectors = [...rules.matchAll(/(inturn_\w+)(?:\{(\w+)=~?"(.*?)"\})?/g)]
  expect(selectors.length).toBeGreaterThanOrEqual(groups[0].rules.length)
  for (const [, name, label, values] of selectors) {
    const found = series.filter((it) => it.split('{')[0] === name)
    expect(found, name).not.toEqual([])
    for (const value of values?.split('|') ?? [])
      expect(found.join()).toContain(`${label}="${value}"`)
  }
})

test('the manual lists exactly the metrics that there are', async () => {
  const served = (await scrapes()).join('\n').match(/(?<=^# TYPE )inturn_\w+/gm)
  const manual = readFileSync(new URL('../../docs/monitoring.md', import.meta.url), 'utf8')
  expect(new Set(manual.match(/(?<=^\| `)inturn_\w+/gm))).toEqual(new Set(served))
})

test('what happens is counted once, and makes no new series', async () => {
  const before = ownSeries(await scrapes())
  for (const _twice of [1, 2]) await system.call('echo', { key: 'a' }, { idempotencyKey: 'one' })
  await Promise.all(['refuse', 'throw', 'charge'].map((key) => system.call(key, { key })))
  await system.post('/mutations/invented', {})
  await system.submit('pause', { key: 'p' })
  await system.waitForLog('A job failed and paused its keys')
  const { id } = await system.submit('echo', { key: 'p' })
  await system.send(`/jobs/${id}`, { method: 'DELETE' })
  await system.outcome((await system.post('/mutations/echo?expiresInMs=1', { key: 'p' })).body)
  await system.post('/mutations/echo?delayMs=3600000', { key: 'later' })
  await system.outcome((await system.post('/mutations/count?delayMs=1', { key: 'charge' })).body)

  const texts = await scrapes()
  const [api, worker] = texts.map(samplesOf)
  const gauges = { inturn_backlog: 1, inturn_delayed_jobs: 1, inturn_paused_keys: 1 }
  expect(api).toMatchObject({
    ...gauges,
    'inturn_jobs_accepted_total{mutation="echo"}': 4,
    'inturn_repeats_total{mutation="echo"}': 1,
    'inturn_problems_total{code="unknown_mutation"}': 1,
    'inturn_jobs_ended_total{mutation="echo",status="cancelled"}': 1,
    'inturn_jobs_ended_total{mutation="echo",status="committed"}': 0,
    'inturn_store_up{store="postgres"}': 1,
    'inturn_store_up{store="redis"}': 1,
  })
  expect(worker).toMatchObject({
    ...gauges,
    'inturn_jobs_accepted_total{mutation="count"}': 1,
    'inturn_jobs_ended_total{mutation="echo",status="committed"}': 1,
    'inturn_jobs_ended_total{mutation="echo",status="expired"}': 1,
    'inturn_jobs_ended_total{mutation="count",status="committed"}': 2,
    'inturn_jobs_ended_total{mutation="refuse",status="rejected"}': 1,
    'inturn_jobs_ended_total{mutation="throw",status="failed"}': 1,
    'inturn_jobs_ended_total{mutation="pause",status="failed"}': 0,
    'inturn_retries_total{mutation="throw"}': 1,
    'inturn_job_run_seconds_count{mutation="throw"}': 2,
    'inturn_job_run_seconds_count{mutation="count"}': 2,
    'inturn_job_run_seconds_count{mutation="charge"}': 1,
    'inturn_job_wait_seconds_bucket{le="30",mutation="throw"}': 1,
    inturn_jobs_per_commit_sum: 9,
    inturn_worker_slots: 16,
  })
  expect(worker['inturn_job_wait_seconds_sum{mutation="throw"}']).toBeGreaterThan(0)
  expect(ownSeries(texts)).toEqual(before)
})

test("promtool finds no fault in either scrape, the process's metrics included", async () => {
  for (const text of await scrapes()) {
    expect(samplesOf(text).process_resident_memory_bytes).toBeGreaterThan(0)
    await promtool(['check', 'metrics'], text)
  }
})
