import { once } from 'node:events'
import type { ServerResponse } from 'node:http'
import { type EventStream, eventsPath, openStream } from '@inturn/test-support/watchers'
import { expect, test } from 'vitest'
import { freshStores, startApi } from '../api.fixture.ts'
import {
  controlIntervals,
  liveApp,
  revoked,
  say,
  shareLiveApi,
  undecided,
} from '../live.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'

const api = shareLiveApi()

function watch(key: string, query = '', headers = {}): Promise<EventStream> {
  return openStream(api.url + eventsPath(key) + query, headers)
}

async function idsOf({ events }: EventStream, count: number): Promise<number[]> {
  return (await events.atLeast(count)).map(({ id }) => Number(id))
}

test('a stream opens with its position, and then gives each new event as JSON', async () => {
  await say(api, 'now', ['before'])
  const stream = await watch('now')
  expect(stream.response.headers['content-type']).toBe('text/event-stream; charset=utf-8')
  expect(stream.after).toBe(1)
  const awkward = '안녕\n\nid: 9\r\ndata: \u2028'
  await say(api, 'now', [awkward, ''])
  expect(await stream.events.atLeast(2)).toEqual([
    { id: '2', event: 'said', data: JSON.stringify(awkward) },
    { id: '3', event: 'said', data: '""' },
  ])
})

test('a stream resumes after the query parameter, or after the header if both are there', async () => {
  await say(api, 'resumed', ['a', 'b', 'c'])
  expect(await idsOf(await watch('resumed', '?after=0'), 3)).toEqual([1, 2, 3])
  expect(await idsOf(await watch('resumed', '', { 'last-event-id': '1' }), 2)).toEqual([2, 3])
  expect(await idsOf(await watch('resumed', '?after=0', { 'last-event-id': '2' }), 1)).toEqual([3])
  expect((await watch('resumed', '?after=1', { 'last-event-id': '' })).after).toBe(1)
})

test.for(['a/b/events', '/', 'room:7', '50% ?#;+&=', '%2F', 'a\nb', `${'방'.repeat(170)}ab`])(
  'the key %j can be watched',
  async (key) => {
    await say(api, key, [key])
    const [event] = await (await watch(key, '?after=0')).events.atLeast(1)
    expect(event?.data).toBe(JSON.stringify(key))
  },
)

test('slashes and colons need no escaping', async () => {
  await say(api, 'shop/7:stock', ['a'])
  expect((await openStream(`${api.url}/keys/shop/7:stock/events`)).after).toBe(1)
})

test.for([
  ['/keys/a/events?after=1', 400, 'the last event of this key is 0'],
  ['/keys/a/events?after=', 400, 'after takes one whole number'],
  ['/keys/a/events?after=-1', 400, 'after takes one whole number'],
  ['/keys/a/events?after=0x0', 400, 'after takes one whole number'],
  ['/keys/a/events?after=0&after=0', 400, 'after takes one whole number'],
  ['/keys/a/events?afer=0', 400, 'no query parameter "afer". Did you mean after?'],
  ['/keys//events', 400, '0 bytes'],
  ['/keys/%00/events', 400, 'NUL'],
  [eventsPath('k'.repeat(513)), 400, '513 bytes'],
  ['/keys/a', 404, '/keys/{key}/events'],
  ['/keys/broken/events', 500, 'logged it with the request id'],
] as const)('%s is a problem that names the cause', async ([path, status, detail]) => {
  expect((await api.get(path)).body).toMatchObject({
    status,
    detail: expect.stringContaining(detail),
  })
})

test('a stream ends once its caller or its key loses access, and cannot be opened again', async () => {
  const skip = controlIntervals()
  const kept = await watch('kept')
  const byKey = await watch('taken')
  const byUser = await watch('kept', '', { 'x-user': 'fired' })
  revoked.add('taken').add('fired')
  await skip(30_000)
  await Promise.all([byKey.closed, byUser.closed])
  expect(byKey.comments.items.at(-1)).toBe('forbidden')
  expect(byUser.comments.items.at(-1)).toBe('unauthenticated')
  // Access comes first, so that a stranger cannot learn how many events there are.
  expect((await api.get('/keys/taken/events?after=9')).status).toBe(403)
  expect((await api.get('/keys/kept/events', { 'x-user': 'fired' })).status).toBe(401)

  await say(api, 'kept', ['a'])
  expect(await idsOf(kept, 1)).toEqual([1])
  expect(kept.comments.items).toEqual(['', ''])
})

test('a stream ends if a check of its access hangs', async () => {
  const skip = controlIntervals()
  const stream = await watch('undecided')
  undecided.add('undecided')
  await skip(60_000)
  await stream.closed
  expect(stream.comments.items.at(-1)).toBe('unavailable')
})

test('a stream stays open if Postgres is down during an access check', async () => {
  const stores = { ...(await freshStores()), database: api.stores.database as string }
  await using postgres = await proxyStore(stores.database)
  await using other = await startApi({ app: liveApp, database: postgres.url }, stores)
  const skip = controlIntervals()
  const stream = await openStream(other.url + eventsPath('outage'))
  postgres.down()
  await skip(30_000)
  expect((await other.get(eventsPath('outage'))).status).toBe(503)
  postgres.refuse(false)
  await say(api, 'outage', ['a'])
  await expect.poll(() => skip(1_000).then(() => stream.events.items)).toHaveLength(1)
})

test('a watcher that stops reading holds little, delays nobody, is dropped, and resumes', async () => {
  const skip = controlIntervals()
  const arriving = once(api.server.server, 'request')
  const slow = await watch('flood')
  const [, response] = (await arriving) as [unknown, ServerResponse]
  slow.response.pause()
  const quick = await watch('flood')
  const all = Array.from({ length: 120 }, (_, index) => index + 1)
  for (let job = 0; job < 30; job++) await say(api, 'flood', ['a', 'b', 'c', 'd'], 200_000)
  expect(await idsOf(quick, 120)).toEqual(all)
  expect(response.writableLength).toBeGreaterThan(0)
  expect(response.writableLength).toBeLessThan(2 * 200_000)

  await skip(30_000)
  expect(response.destroyed).toBe(true)
  expect(quick.response.destroyed).toBe(false)
  slow.response.resume()
  await slow.closed
  const seen = await idsOf(slow, 0)
  const resumed = await watch('flood', '', { 'last-event-id': String(seen.length) })
  expect([...seen, ...(await idsOf(resumed, 120 - seen.length))]).toEqual(all)
})
