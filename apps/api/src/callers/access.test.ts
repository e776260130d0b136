import { once } from 'node:events'
import { defineApp } from '@inturn/core'
import { eventsPath, Inbox, openSocket, openStomp, openStream } from '@inturn/test-support/watchers'
import { sql } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/postgres-js'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { startApi } from '../api.fixture.ts'
import { controlIntervals, liveApp, say, shareLiveApi } from '../live.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'

const api = shareLiveApi()

/** A second server on the same stores, with other checks. */
function startWith(checks) {
  const app = defineApp({ mutations: liveApp.mutations, canWatch: () => true, ...checks })
  return startApi({ app }, { ...api.stores, app } as never)
}

/** A stream and a STOMP client, whose checks have just found the app's own database away. */
async function suspended(check: 'authenticate' | 'canWatch', key: string) {
  const route = await proxyStore(api.stores.database as string)
  const sessions = postgres(route.url, { max: 2, backoff: () => 0 })
  const faults = new Inbox<unknown>()
  const state = { isAllowed: true }
  const other = await startWith({
    async [check]({ 'x-user': user }, context) {
      // The witness needs no database.
      if ((user ?? context.caller?.id) === 'witness') return { id: 'witness' }
      await sessions`select 1`.catch((error) => {
        faults.add(error)
        throw error
      })
      return state.isAllowed && { id: 'ada' }
    },
    ...(check === 'canWatch' && {
      authenticate: (headers) => ({ id: headers['x-user'] ?? 'ada' }),
    }),
  })
  onTestFinished(async () => {
    await Promise.all([other.close(), sessions.end({ timeout: 0 })])
    await route.close()
  })
  const skip = controlIntervals()
  const stream = await openStream(other.url + eventsPath(key))
  const stomp = await openStomp(other.url, { heartbeatIncoming: 0, heartbeatOutgoing: 0 })
  const { messages } = await stomp.subscribe(`/keys/${key}`)
  const witness = await openStream(other.url + eventsPath(key), { 'x-user': 'witness' })
  route.down()
  await skip(30_000)
  await faults.atLeast(2)

  await say(api, key, ['secret'])
  await witness.events.atLeast(1)
  /** Whatever the server wrote or was sent before this has arrived. */
  async function flush() {
    stomp.socket.ping()
    await once(stomp.socket, 'pong')
    await other.get('/readyz')
  }
  await flush()
  const recover = (isDone: () => unknown) => {
    route.refuse(false)
    return expect.poll(() => skip(1_000).then(isDone), { timeout: 10_000 }).toBeTruthy()
  }
  return { stream, stomp, messages, state, flush, recover }
}

test.for(['authenticate', 'canWatch'] as const)(
  'while %s meets an outage events are held back, and they come once it passes',
  async (check) => {
    const { stream, messages, recover } = await suspended(check, check)
    expect([stream.events.items, messages.items]).toEqual([[], []])
    await recover(() => stream.events.items.length > 0 && messages.items.length > 0)
    expect(stream.events.items).toMatchObject([{ id: '1', data: '"secret"' }])
    expect(messages.items.map(({ body }) => body)).toEqual(['"secret"'])
  },
)

test('a SEND waits for credentials that cannot be checked', async () => {
  const { stomp, flush, recover } = await suspended('authenticate', 'waiting')
  const receipts = new Inbox<unknown>()
  void stomp.send('echo', 'held').then(receipts.add)
  await flush()
  await say(api, 'waiting', ['later'])
  expect(await api.recorded()).not.toContain('held')
  await recover(() => receipts.items.length > 0)
  expect(await api.recorded()).toContain('held')
})

test('data that waited during an outage is never passed on if access was lost meanwhile', async () => {
  const { stream, stomp, messages, state, flush, recover } = await suspended('authenticate', 'lost')
  void stomp.send('echo', 'too late')
  await flush()
  state.isAllowed = false
  await recover(() => stream.comments.items.includes('unauthenticated') && !stomp.client.connected)
  await say(api, 'lost', ['later'])
  expect(stream.events.items).toEqual([])
  expect(messages.items.map(({ headers }) => headers.problem)).toEqual(['unauthenticated'])
  expect(await api.recorded()).not.toContain('too late')
})

test('a first check that hangs is unavailable after 30 s, and holds up nothing longer', async () => {
  const calls = new Inbox<void>()
  const hang = () => new Promise(() => calls.add())
  await using other = await startWith({
    connectHeaders: ['hang'],
    authenticate: (headers) => (headers.hang ? hang() : { id: 'ada' }),
    canWatch: hang,
  })
  const skip = controlIntervals()
  const stomp = await openStomp(other.url, { heartbeatIncoming: 0, heartbeatOutgoing: 0 })
  const [subscribed, sent] = [stomp.subscribe('/keys/a'), stomp.send('echo', 'behind')]
  const streams = [other.get(eventsPath('a')), other.get(eventsPath('a'), { hang: 'yes' })]
  const socket = openSocket(other.url)
  await once(socket, 'open')
  socket.send('CONNECT\naccept-version:1.2\nhang:yes\n\n\0')
  const [answered, closed] = [once(socket, 'message'), once(socket, 'close')]
  await calls.atLeast(4)

  await skip(30_000)
  expect(String(await answered)).toMatch(/^ERROR\n.*problem:unavailable/s)
  expect((await closed)[0]).toBe(1013)
  expect((await subscribed).receipt.problem).toBe('unavailable')
  expect(await sent).toHaveProperty('job-id')
  for (const stream of streams) expect((await stream).body.code).toBe('unavailable')
})

test.for([
  ['SyntaxError', (token) => JSON.parse(token)],
  ['a string', (token) => Promise.reject(token)],
  [
    'Error (ERR_JWT_EXPIRED)',
    (token) => Promise.reject(Object.assign(new Error(token), { code: 'ERR_JWT_EXPIRED' })),
  ],
  ['Error (22P02)', (token, db) => db.execute(sql`select ${token}::text::uuid`)],
] as const)('authenticate throws %s: the log has that, and not the token', async ([kind, read]) => {
  const db = drizzle(postgres(api.stores.database as string, { max: 1 }))
  onTestFinished(() => db.$client.end())
  await using other = await startWith({
    connectHeaders: ['token'],
    authenticate: async ({ token }) => await read(token, db),
  })
  const headers = { token: 's3cr3t' }
  const replies = [
    (await other.post('/mutations/echo', 1, headers)).text,
    (await other.get(eventsPath('a'), headers)).text,
    await openStomp(other.url, { connectHeaders: headers }).catch(String),
  ]
  expect([...replies, ...other.log].join()).not.toContain(headers.token)
  const failures = other.log.map((line) => JSON.parse(line)).filter(({ cause }) => cause)
  expect(failures.map(({ cause }) => cause)).toEqual(Array(3).fill(`authenticate threw ${kind}`))
  if (kind !== 'a string') expect(failures[0].frames.join()).toContain('access.test.ts')
})

test('a CONNECT frame cannot add a header that the app trusts its proxy to set', async () => {
  const seen = []
  await using other = await startWith({
    authenticate(headers) {
      seen.push(Object.keys(headers))
      return { id: headers['x-role'] ?? headers.authorization }
    },
  })
  const claimed = openStomp(other.url, { connectHeaders: { 'x-role': 'admin' } })
  await expect(claimed).rejects.toThrow('connectHeaders')
  expect(seen[0]).not.toContain('x-role')
  await openStomp(
    other.url,
    { connectHeaders: { 'x-role': 'admin' } },
    { headers: { 'x-role': 'clerk' } },
  )
  await openStomp(other.url, { connectHeaders: { authorization: 'ann', 'x-unread': '1' } })
  expect(seen[2]).toContain('authorization')
})
