import { eventsPath, openStomp, openStream } from '@inturn/test-support/watchers'
import { describe, expect, test } from 'vitest'
import { type Api, app, startApi } from '../api.fixture.ts'
import { shareLiveApi } from '../live.fixture.ts'

const [shop, stranger] = ['https://shop.example', 'https://other.example']

function preflight(api: Api, path: string, origin: string) {
  const headers = {
    origin,
    'access-control-request-method': 'POST',
    'access-control-request-headers': 'content-type,idempotency-key,prefer',
  }
  return api.send(path, { method: 'OPTIONS', headers })
}

function corsOf({ headers }: { headers: Headers }) {
  const entries = [...headers].filter(([name]) => name.startsWith('access-control-'))
  return Object.fromEntries(entries.map(([name, value]) => [name.slice(15), value]))
}

/** Whom a job that is sent from this origin, with the cookie `ann`, belongs to. */
async function callerFrom(api: Api, origin?: string, connectHeaders = {}): Promise<string> {
  const stomp = await openStomp(api.url, { connectHeaders }, { origin, headers: { cookie: 'ann' } })
  const { messages } = await stomp.subscribe('/user/jobs')
  await stomp.send('say', { key: 'a', texts: [] })
  return JSON.parse((await messages.atLeast(1))[0].body).result
}

describe('by default', () => {
  const api = shareLiveApi()

  test('there is no CORS', async () => {
    expect(corsOf(await preflight(api, '/mutations/echo', shop))).toEqual({})
    expect(corsOf(await api.post('/mutations/echo', 1, { origin: shop }))).toEqual({})
  })

  test("a WebSocket may come from the API's own pages, or from no page", async () => {
    expect(await callerFrom(api, api.url)).toBe('ann')
    expect(await callerFrom(api, api.url.replace('http:', 'https:'))).toBe('ann')
    expect(await callerFrom(api, undefined, { cookie: 'bob' })).toBe('ann')
    for (const origin of [shop, 'null', 'http://127.0.0.1', `${api.url}.other.example`]) {
      await expect(callerFrom(api, origin), origin).rejects.toThrow('403')
    }
  })
})

describe('with a list of origins', () => {
  const api = shareLiveApi({ allowedOrigins: ['HTTPS://Shop.example:443/'], adminToken: 'token' })

  test('their pages may send credentials, and read the headers of jobs, problems and streams', async () => {
    const allowed = { 'allow-origin': shop, 'allow-credentials': 'true' }
    expect(corsOf(await preflight(api, '/mutations/echo', shop))).toMatchObject({
      ...allowed,
      'allow-headers': 'content-type,idempotency-key,prefer',
    })
    for (const path of ['/mutations/echo', '/mutations/unknown']) {
      expect(corsOf(await api.post(path, 1, { origin: shop }))).toEqual({
        ...allowed,
        'expose-headers': 'Location, Retry-After, Idempotent-Replayed, Preference-Applied',
      })
    }
    const { response } = await openStream(api.url + eventsPath('a'), { origin: shop })
    expect(response.headers['access-control-allow-origin']).toBe(shop)
    expect(await callerFrom(api, shop)).toBe('ann')
  })

  test('other pages get nothing, and no page gets /admin', async () => {
    const answer = await api.post('/mutations/echo', 1, { origin: stranger })
    expect(corsOf(answer)).toEqual({})
    expect(answer.headers.get('vary')).toBe('Origin')
    expect(corsOf(await preflight(api, '/mutations/echo', stranger))).toEqual({})
    await expect(callerFrom(api, stranger)).rejects.toThrow('403')

    const headers = { origin: shop, authorization: 'Bearer token' }
    for (const path of ['/admin/queues', '/admin/queues/api/queues', '/%61dmin/queues']) {
      const board = await api.get(path, headers)
      expect([board.status, corsOf(board)], path).toEqual([403, {}])
      expect(corsOf(await preflight(api, path, shop)), path).toEqual({})
    }
  })

  test('unknown paths and methods are still told apart', async () => {
    expect((await api.get('/nowhere')).status).toBe(404)
    expect((await api.get('/mutations')).headers.get('allow')).toBe('POST')
  })
})

describe('with *', () => {
  const api = shareLiveApi({ allowedOrigins: ['*', shop] })

  test("any page may call, but only a listed one with the user's cookies", async () => {
    const cors = corsOf(await api.post('/mutations/echo', 1, { origin: stranger }))
    expect(cors['allow-origin']).toBe('*')
    expect(cors).not.toHaveProperty('allow-credentials')
    expect(await callerFrom(api, stranger)).toBe('guest')
    expect(await callerFrom(api, stranger, { 'x-user': 'bob' })).toBe('bob')
    expect(await callerFrom(api, shop)).toBe('ann')
  })
})

test.for(['shop.example', 'https://shop.example/cart', 'https://*.example', 'null'])(
  '%s is refused as an origin',
  async (origin) => {
    const stores = { database: 'postgres://unused', redis: 'redis://unused' }
    await expect(startApi({ allowedOrigins: [origin] }, { app, ...stores })).rejects.toThrow(
      'must list origins',
    )
  },
)
