import cors from '@fastify/cors'
import { defineApp } from '@inturn/core'
import { expect, test } from 'vitest'
import { app, freshStores, mutations, startApi } from '../api.fixture.ts'
import type { Routes } from '../app-routes.ts'
import { assertMayListen } from './loopback.ts'

const guarded = defineApp({
  mutations,
  authenticate: ({ 'x-user': id }) => (id ? { id: String(id) } : undefined),
})
const tokens = { adminToken: 'may-act', adminReadToken: 'may-look' }
const admin = { authorization: 'Bearer may-act' }
const reader = { authorization: 'Bearer may-look' }

const routes: Routes = async (server) => {
  await server.register(cors)
  server.get('/me', async ({ caller }) => caller)
  server.get('/open', { config: { public: true } }, async ({ caller }) => ({ caller }))
  await server.register(async (inner) => void inner.all('/inner', async () => 'secret'))
}

test("an app's routes require a caller, unless they are public", async () => {
  await using api = await startApi({ app: guarded, routes })
  for (const path of ['/me', '/inner']) expect((await api.get(path)).status).toBe(401)
  for (const method of ['HEAD', 'POST', 'OPTIONS']) {
    expect((await fetch(`${api.url}/inner`, { method })).status, method).toBe(401)
  }
  expect((await api.get('/me', { 'x-user': 'ann' })).body).toEqual({ id: 'ann' })
  expect((await api.get('/open')).body).toEqual({})
  const headers = { origin: 'https://shop.example', 'access-control-request-method': 'GET' }
  expect((await api.send('/me', { method: 'OPTIONS', headers })).status).toBe(204)
})

test("without authenticate, an app's routes get the anonymous caller", async () => {
  await using api = await startApi({ routes })
  expect((await api.get('/me')).body).toEqual({ id: '' })
})

test('/metrics takes either token, and says what to set if there is none', async () => {
  await using api = await startApi(tokens)
  for (const headers of [admin, reader])
    expect((await api.get('/metrics', headers)).status).toBe(200)
  await using bare = await startApi()
  for (const headers of [{}, { authorization: 'Bearer ' }, { authorization: 'Bearer may' }]) {
    expect((await api.get('/metrics', headers)).status).toBe(401)
    expect((await bare.get('/metrics', headers)).body).toMatchObject({
      status: 401,
      detail: expect.stringContaining('INTURN_ADMIN_READ_TOKEN'),
    })
  }
})

test('the read-only token sees everything, is shown no buttons and changes nothing', async () => {
  await using api = await startApi(tokens)
  const { id } = (await api.post('/mutations/echo', 1)).body
  for (const page of ['/admin?key=echo', `/admin?job=${id}`]) {
    expect((await api.get(page, admin)).text).toContain('method="post"')
    const { text } = await api.get(page, reader)
    expect(text).toContain(id)
    expect(text).not.toContain('method="post"')
  }
  const boardFor = async (headers) => (await api.get('/admin/queues/api/queues', headers)).body
  expect((await boardFor(reader)).queues[0]).toMatchObject({
    readOnlyMode: true,
    allowRetries: false,
  })
  expect((await boardFor(admin)).queues[0]).toMatchObject({ readOnlyMode: false })

  for (const action of [
    `DELETE /jobs/${id}`,
    `POST /jobs/${id}/retry`,
    'POST /keys/echo/pause',
    'POST /actions/pause?key=echo',
    `POST /actions/cancel?job=${id}`,
    `PUT /queues/api/queues/jobs/${id}/clean`,
    `PUT /queues/api/queues/jobs/${id}/retry`,
  ]) {
    const [method, path] = action.split(' ')
    const { body } = await api.send(`/admin${path}`, { method, headers: reader })
    expect(body, action).toMatchObject({ status: 403, code: 'forbidden' })
  }
  expect((await api.get('/admin/keys/echo', reader)).body).toMatchObject({
    backlog: 1,
    paused: null,
  })
})

test('the read-only token opens /admin by itself, and must differ from the other', async () => {
  const stores = await freshStores()
  await using api = await startApi({ adminReadToken: 'may-look' }, stores)
  expect((await api.get('/admin/status', reader)).status).toBe(200)
  expect((await api.send('/admin/keys/a/pause', { method: 'POST' })).status).toBe(401)
  const same = startApi({ adminToken: 'a', adminReadToken: 'a' }, stores)
  await expect(same).rejects.toThrow('must differ')
})

test('only an app that has authenticate, or is anonymous, may be served beyond loopback', async () => {
  for (const host of ['127.0.0.1', '127.8.0.1', '::1', '::ffff:127.0.0.1', 'localhost']) {
    await assertMayListen(app, host)
  }
  for (const host of ['0.0.0.0', '::']) {
    await expect(assertMayListen(app, host)).rejects.toThrow('`anonymous: true`')
    await assertMayListen(guarded, host)
    await assertMayListen(defineApp({ mutations, anonymous: true }), host)
  }
})
