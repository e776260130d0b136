import { STATUSES } from '@bull-board/api/dist/constants/statuses.js'
import { appRoutes } from '@bull-board/api/dist/routes.js'
import { expect, test } from 'vitest'
import { type Api, freshStores, startApi } from '../api.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'
import { workOn } from '../worker.fixture.ts'

const adminToken = 'open:sesame'
const admin = { authorization: `Bearer ${adminToken}` }
const basic = (pair: string) => `Basic ${Buffer.from(pair).toString('base64')}`

async function readQueues(api: Api, query = 'status=latest') {
  const { body } = await api.get(`/admin/queues/api/queues?activeQueue=jobs&${query}`, admin)
  return body.queues
}

test('every route of Bull Board is 401 with no token or a wrong one', async () => {
  await using api = await startApi({ adminToken })
  const routes = [appRoutes.entryPoint, ...appRoutes.api].flatMap(({ method, route }) =>
    [route].flat().map((path) => [String(method), path.replaceAll(/:\w+/g, 'jobs')] as const),
  )
  routes.push(...routes.map(([method, path]) => [method, `/turns${path}`] as const))
  routes.push(['get', '/warnings'], ['get', '/turns/warnings'])
  routes.push(['get', ''], ['get', '/static/favicon.ico'], ['get', '/nothing'])
  const wrong = ['', 'Bearer open', `Bearer ${adminToken}!`, basic(adminToken), adminToken]
  for (const [method, path] of routes) {
    for (const authorization of wrong) {
      const init = { method: method.toUpperCase(), headers: { authorization } }
      const { body, headers } = await api.send(`/admin/queues${path}`, init)
      expect(body, `${method} ${path}`).toMatchObject({ status: 401, code: 'unauthenticated' })
      expect(headers.get('www-authenticate')).toMatch(/^Basic /)
    }
  }
  for (const authorization of [admin.authorization, basic(`anyone:${adminToken}`)]) {
    for (const path of ['', '/api/queues', '/api/redis/stats', '/static/favicon.ico']) {
      expect((await api.get(`/admin/queues${path}`, { authorization })).status, path).toBe(200)
    }
  }
  expect(api.log.join()).not.toContain('sesame')
})

test.each([undefined, ''])('Bull Board is off when the token is %j', async (adminToken) => {
  await using api = await startApi({ adminToken })
  expect((await api.get('/admin/queues', { authorization: 'Bearer ' })).status).toBe(404)
})

test('each job shows under its own id, with its status, keys, input, outcome and stack', async () => {
  await using api = await startApi({ adminToken })
  const input = { on: 'a', text: '<b>bold</b>' }
  const ids: string[] = []
  {
    await using _worker = await workOn(api)
    for (const name of ['write', 'refuse', 'explode']) {
      ids.push((await api.post(`/mutations/${name}`, input, { prefer: 'wait=30' })).body.id)
    }
  }
  ids.push((await api.post('/mutations/write', input)).body.id)

  const [jobs, ...others] = await readQueues(api)
  expect(others).toEqual([])
  expect(jobs.counts).toEqual({ waiting: 1, delayed: 0, completed: 2, failed: 1 })
  const data = { keys: ['note:a'], input }
  expect(jobs.jobs.toReversed()).toMatchObject([
    { id: ids[0], name: '✓ committed · write', data, returnValue: { result: input } },
    {
      id: ids[1],
      name: '⊘ rejected (sold_out) · refuse',
      returnValue: { error: { detail: { left: 0 } } },
      isFailed: false,
    },
    {
      id: ids[2],
      name: '✗ failed (handler_error) · explode',
      stacktrace: [expect.stringMatching(/It broke: <b>bold<\/b>.*api\.fixture/s)],
    },
    { id: ids[3], name: '… pending · write', data },
  ])
  const [paged] = await readQueues(api, 'status=completed&jobsPerPage=1&page=2')
  expect(paged.jobs).toMatchObject([{ id: ids[0] }])

  const one = (id: unknown) => api.get(`/admin/queues/api/queues/jobs/${id}`, admin)
  expect((await one(ids[2])).body).toMatchObject({ status: 'failed', job: { id: ids[2] } })
  expect((await one('nothing')).status).toBe(404)
})

test('a delayed job shows as delayed, with its time', async () => {
  await using api = await startApi({ adminToken })
  const { body } = await api.post('/mutations/echo?delayMs=60000', 1)
  const [jobs] = await readQueues(api, 'status=delayed')
  expect(jobs.counts).toMatchObject({ waiting: 0, delayed: 1 })
  expect(jobs.jobs).toMatchObject([{ id: body.id, delay: expect.closeTo(60_000, -2) }])
  // Otherwise the page says that the delay was changed.
  expect(jobs.jobs[0].opts.delay).toBe(jobs.jobs[0].delay)
  expect((await readQueues(api, 'status=waiting'))[0].jobs).toEqual([])
})

test('every change but the retry or removal of one job is refused, with a reason', async () => {
  await using api = await startApi({ adminToken })
  const { id } = (await api.post('/mutations/echo', 1)).body
  const changes = appRoutes.api.filter(({ method }) => method !== 'get')
  expect(changes.length).toBeGreaterThan(20)
  for (const queue of ['jobs', 'turns']) {
    for (const { method, route } of changes) {
      if (queue === 'jobs' && /:jobId\/(retry|clean)$/.test(String(route))) continue
      const path = String(route).replace(':queueName', queue).replace(':jobId', id)
      const init = { method: String(method).toUpperCase(), headers: admin }
      const board = queue === 'jobs' ? '/admin/queues' : '/admin/queues/turns'
      const { status, body } = await api.send(board + path, init)
      expect([status, Boolean(body.error)], path).toEqual([405, true])
    }
  }
  expect((await api.get(`/jobs/${id}`)).body.status).toBe('pending')

  const put = async (action: string) => {
    const path = `/admin/queues/api/queues/jobs/${id}/${action}`
    return await api.send(path, { method: 'PUT', headers: admin })
  }
  expect((await put('clean')).status).toBe(204)
  expect((await put('clean')).body.message).toContain('stays until retention')
  expect((await put('retry')).body.error.key).toBe('ERRORS.JOB_NOT_RETRIABLE')
})

test.each(['down', 'frozen'])('jobs still show promptly while Redis is %s', async (fault) => {
  const stores = await freshStores()
  await using redis = await proxyStore(stores.redis)
  await using api = await startApi({ adminToken, redis: redis.url }, stores)
  const { body } = await api.post('/mutations/echo', 1)
  const turnsStatus = async () => (await api.get('/admin/queues/turns/api/queues', admin)).status
  await expect.poll(turnsStatus, { timeout: 5_000 }).toBe(200)
  if (fault === 'down') redis.down()
  else redis.stall(true)

  const started = performance.now()
  expect(await readQueues(api)).toMatchObject([{ name: 'jobs', jobs: [{ id: body.id }] }])
  expect(performance.now() - started).toBeLessThan(1_500)
  expect(await turnsStatus()).toBe(503)
})

test("a client's fault keeps its status", async () => {
  await using api = await startApi({ adminToken })
  const answer = await api.get('/admin/queues/static/favicon.ico', {
    ...admin,
    'if-match': '"old"',
  })
  expect(answer).toMatchObject({ status: 412, body: { error: 'Refused' } })
})

test('the Redis panel blames Redis while that is down, and not Postgres', async () => {
  const stores = await freshStores()
  await using redis = await proxyStore(stores.redis)
  redis.down()
  await using api = await startApi({ adminToken, redis: redis.url }, stores)
  const { status, body } = await api.get('/admin/queues/api/redis/stats', admin)
  expect([status, body.message]).toEqual([503, expect.stringContaining('Redis')])
  expect(api.log.join()).not.toContain('Postgres')
})

test('a page holds at most 50 jobs, and the next one goes on from there', async () => {
  await using api = await startApi({ adminToken })
  const jobs = Array.from({ length: 60 }, (_, input) => ({ mutation: 'echo', input }))
  await api.post('/mutations', { jobs })
  const sizeOf = async (page: number) =>
    (await readQueues(api, `status=waiting&jobsPerPage=1000&page=${page}`))[0].jobs.length
  expect([await sizeOf(1), await sizeOf(2)]).toEqual([50, 10])
})

test('on both boards, an absurd parameter gets 400, and an absurd name is not found', async () => {
  await using api = await startApi({ adminToken })
  const { id } = (await api.post('/mutations/echo', 1)).body
  const numbers = ['9'.repeat(20), '1e21', '0', '-1', '1.5', 'NaN', '%00', '0x10']
  for (const [board, queue, jobId] of [
    ['/admin/queues', 'jobs', id],
    ['/admin/queues/turns', 'turns', '1'],
  ]) {
    const statusOf = async (path: string) => (await api.get(board + path, admin)).status
    const list = `/api/queues?activeQueue=${queue}`
    const flow = `/api/queues/${queue}/${jobId}/flow?`
    const refused = [
      ...numbers.flatMap((number) => [
        `${list}&status=waiting&page=${number}`,
        `${list}&jobsPerPage=${number}`,
        `${flow}depth=${number}`,
        `${flow}maxChildren=${number}`,
      ]),
      ...[
        `${list}&page=1&page=2`,
        `${list}&status=nothing`,
        `${list}&status=failed%00`,
        `${list}&activeQueue=b`,
      ],
      ...['/api/queues?activeQueue=%25', '/api/job-schedulers?queueName=%25'],
    ]
    for (const path of refused) expect(await statusOf(path), board + path).toBe(400)

    for (const status of Object.values(STATUSES)) {
      const path = `${list}&status=${status}&page=1000000&jobsPerPage=1000`
      expect(await statusOf(path), board + path).toBe(200)
    }
    const reads = appRoutes.api.filter(({ method }) => method === 'get')
    for (const route of reads.map(({ route }) => String(route))) {
      const fill = (queueName: string, jobId: string) =>
        route.replace(':queueName', queueName).replace(':jobId', jobId)
      expect(await statusOf(fill(queue, jobId)), board + route).toBeLessThan(500)
      for (const text of ['events', 'id', 'meta', '%00', '%25', '__proto__', '9'.repeat(20)]) {
        const path = route.includes(':jobId') ? fill(queue, text) : fill(text, jobId)
        // Bull Board gives an empty log for any id, without looking for the job.
        const expected = route.endsWith('/logs') ? 200 : 404
        if (path !== route) expect(await statusOf(path), board + path).toBe(expected)
      }
    }
  }
})
