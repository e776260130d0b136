import { once } from 'node:events'
import { request } from 'node:http'
import { json } from 'node:stream/consumers'
import { openSocket, openStomp } from '@inturn/test-support/watchers'
import { fastify } from 'fastify'
import { expect, onTestFinished, test } from 'vitest'
import { listen } from '../api.fixture.ts'
import { inturnApi } from '../index.ts'
import { liveApp, shareLiveApi } from '../live.fixture.ts'

const api = shareLiveApi()
const wait = { prefer: 'wait=30' }

/** Node sends each value of an array on a line of its own, which fetch cannot. */
async function say(headers: Record<string, string | string[]>, url = api.url) {
  const posting = request(`${url}/mutations/say`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
  })
  const [response] = await once(posting.end('{"key":"k","texts":[]}'), 'response')
  return { headers: response.headers, body: await json(response) }
}

test('an idempotency key that is sent twice names the same job as when it is sent once', async () => {
  const { body: first } = await say({ 'idempotency-key': ['k1', 'k1'] })
  for (const key of ['k1', 'k1, k1', ['"k1"', '"k1"']]) {
    expect((await say({ 'idempotency-key': key })).body.id, String(key)).toBe(first.id)
  }
  expect((await say({ 'idempotency-key': 'k1, k2' })).body.id).not.toBe(first.id)
})

test.each([
  ['idempotency-key', 'invalid_idempotency_key'],
  ['authorization', 'invalid_request'],
  ['content-type', 'invalid_request'],
  ['origin', 'invalid_request'],
  ['last-event-id', 'invalid_request'],
  ['x-user', 'invalid_request'],
])('different values of %s are refused, and are not quoted', async (name, code) => {
  const before = await api.recorded()
  const { body } = await say({ [name]: ['application/json', 'secret/two'] })
  expect(body).toMatchObject({ status: 400, code, detail: expect.stringContaining(name) })
  expect(JSON.stringify([body, api.log])).not.toContain('secret')
  expect(await api.recorded()).toEqual(before)
})

test('authenticate gets equal values as one, and a header that nobody reads may differ', async () => {
  const { body } = await say({ 'x-user': ['ann', 'ann'], 'x-hop': ['a', 'b'], ...wait })
  expect(body.result).toBe('ann')
})

test('a header that is a list stays one', async () => {
  const { headers } = await say({ prefer: ['respond-async', 'wait=30'] })
  expect(headers['preference-applied']).toBe('wait=30')
})

test("a WebSocket's handshake and a frame follow the same rule", async () => {
  const stomp = await openStomp(api.url, {}, { headers: { 'x-user': ['ann', 'ann'] } })
  const { 'job-id': id } = await stomp.send('say', { key: 'k', texts: [] })
  expect((await api.get(`/jobs/${id}`, { 'x-user': 'ann', ...wait })).body.result).toBe('ann')
  const two = openStomp(api.url, {}, { headers: { 'x-user': ['ann', 'bob'] } })
  await expect(two).rejects.toThrow('x-user came more than once')

  const { body: job } = await api.post('/mutations/echo', 1, { 'idempotency-key': 'k2' })
  const socket = openSocket(api.url)
  await once(socket, 'open')
  socket.send('CONNECT\naccept-version:1.2\n\n\0')
  await once(socket, 'message')
  const keys = 'idempotency-key:k2\nIdempotency-Key:k2'
  socket.send(`SEND\ndestination:/mutations/echo\nreceipt:1\n${keys}\n\n1\0`)
  expect(String(await once(socket, 'message'))).toContain(`job-id:${job.id}`)
})

test("a repeated header cannot undo what a host's hook has set", async () => {
  const host = fastify()
  onTestFinished(() => host.close())
  host.addHook('onRequest', async ({ raw }) => {
    raw.headers['x-user'] = 'verified'
  })
  await host.register(inturnApi, { ...api.stores, app: liveApp })
  const { url } = await listen(host)
  expect((await say({ 'x-user': ['root', 'root'], ...wait }, url)).body.result).toBe('verified')
})
