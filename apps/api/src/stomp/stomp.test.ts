import { once } from 'node:events'
import { limits } from '@inturn/client'
import { Inbox, openStomp } from '@inturn/test-support/watchers'
import type { IFrame } from '@stomp/stompjs'
import { expect, test } from 'vitest'
import { startApi } from '../api.fixture.ts'
import { controlIntervals, revoked, say, shareLiveApi } from '../live.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'

const api = shareLiveApi()

const bodyOf = ({ body }: IFrame) => JSON.parse(body)
const idsOf = (frames: IFrame[]) => frames.map(({ headers }) => Number(headers['event-id']))
const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1)

test('a SEND becomes a job of the caller, whose outcome and events come back', async () => {
  const stomp = await openStomp(api.url, { connectHeaders: { 'X-User': '민지' } })
  expect(stomp.socket.protocol).toBe('v12.stomp')
  const key = '방:7/a%20b'
  const events = await stomp.subscribe(`/keys/${key}`)
  const jobs = await stomp.subscribe('/user/jobs')
  const send = () => stomp.send('say', { key, texts: ['안녕'] }, { 'idempotency-key': 'k:1' })
  const receipt = await send()

  const [event] = await events.messages.atLeast(1)
  expect(event).toMatchObject({
    headers: { destination: `/keys/${key}`, 'event-id': '1', 'event-type': 'said' },
    body: '"안녕"',
  })
  await jobs.messages.atLeast(1)
  await send()
  const [first, repeat] = await jobs.messages.atLeast(2)
  expect(bodyOf(first)).toMatchObject({ id: receipt['job-id'], result: '민지' })
  expect(first.headers['idempotency-key']).toBe('k:1')
  expect(first.headers['idempotent-replayed']).toBeUndefined()
  expect(bodyOf(repeat)).toEqual(bodyOf(first))
  expect(repeat.headers).toMatchObject({ 'idempotency-key': 'k:1', 'idempotent-replayed': 'true' })
})

test('a subscription starts from now or after a number, and stops when asked', async () => {
  await say(api, 'resumed', ['a', 'b'])
  const stomp = await openStomp(api.url)
  const fromNow = await stomp.subscribe('/keys/resumed')
  const resumed = await stomp.subscribe('/keys/resumed', { after: '1' })
  expect([fromNow.receipt.after, resumed.receipt.after]).toEqual(['2', '1'])
  await say(api, 'resumed', ['c'])
  expect(idsOf(await fromNow.messages.atLeast(1))).toEqual([3])

  const strays = new Inbox<IFrame>()
  stomp.socket.on(
    'message',
    (bytes) => String(bytes).includes('event-id:4') && strays.add(bytes as never),
  )
  await fromNow.unsubscribe()
  await say(api, 'resumed', ['d'])
  expect(idsOf(await resumed.messages.atLeast(3))).toEqual([2, 3, 4])
  await resumed.unsubscribe()
  expect(strays.items).toHaveLength(1)
})

test('the SENDs of a connection are applied in the order sent', async () => {
  const stomp = await openStomp(api.url)
  const { messages } = await stomp.subscribe('/keys/order')
  for (const number of upTo(300)) {
    void stomp.send('say', { key: 'order', texts: [String(number)] })
    if (number % 7 === 0) await new Promise(setImmediate)
  }
  expect((await messages.atLeast(300)).map(bodyOf).map(Number)).toEqual(upTo(300))
})

test('a SEND that is turned down is a problem on /user/jobs, and the connection goes on', async () => {
  const stomp = await openStomp(api.url)
  const { messages } = await stomp.subscribe('/user/jobs')
  const sends = {
    invalid_input: ['/mutations/write', '{"on":7}'],
    invalid_json: ['/mutations/write', '{'],
    unknown_mutation: ['/mutations/settle', '{"on":"a"}'],
    forbidden: ['/mutations/guarded', '{"on":"shut"}'],
    internal_error: ['/mutations/guarded', '{"on":"broken"}'],
    too_large: ['/mutations/echo', JSON.stringify('x'.repeat(limits.maxInputBytes))],
    not_found: ['/app/write', '{}'],
  }
  for (const [code, [destination, body]] of Object.entries(sends)) {
    stomp.client.publish({ destination, body, headers: { 'idempotency-key': code } })
  }
  expect((await stomp.send('refuse', { on: 'a' })).problem).toBeUndefined()
  const told = await messages.atLeast(8)
  for (const [index, code] of Object.keys(sends).entries()) {
    expect(told[index].headers).toMatchObject({
      'content-type': 'application/problem+json',
      'idempotency-key': code,
      problem: code,
    })
    expect(bodyOf(told[index]).code).toBe(code)
  }
  expect(bodyOf(told[7])).toMatchObject({ status: 'rejected', error: { code: 'sold_out' } })
  expect((await stomp.send('write', {})).problem).toBe('invalid_input')
})

test.for([
  ['/keys/secret', {}, 'forbidden'],
  ['/keys/broken', {}, 'internal_error'],
  ['/keys/', {}, 'invalid_key'],
  ['/topic/a', {}, 'not_found'],
  ['/keys/a', { after: '9' }, 'invalid_request'],
  ['/keys/a', { after: 'undefined' }, 'invalid_request'],
  ['/keys/a', { ack: 'client' }, 'invalid_request'],
] as const)('subscribing to %s with %j gets a MESSAGE with %s', async ([to, headers, code]) => {
  revoked.add('secret')
  const stomp = await openStomp(api.url)
  const { receipt, messages } = await stomp.subscribe(to, { ...headers, id: 'same' })
  expect(receipt.problem).toBe(code)
  expect(messages.items.map(bodyOf)).toMatchObject([{ code }])
  expect((await stomp.subscribe('/keys/a', { id: 'same' })).receipt.after).toBe('0')
})

test('subscriptions over the limit are refused, until one ends', async () => {
  const stomp = await openStomp(api.url)
  const subscribe = () => stomp.subscribe('/keys/many')
  const held = await Promise.all(upTo(limits.maxSubscriptions).map(subscribe))
  expect(held.filter(({ receipt }) => receipt.problem)).toEqual([])
  expect((await subscribe()).receipt.problem).toBe('too_many_subscriptions')
  await held[0].unsubscribe()
  expect((await subscribe()).receipt.problem).toBeUndefined()
})

test('jobs in flight over the limit are refused, and an outage is a problem for each SEND', async () => {
  await using idle = await startApi()
  await using postgres = await proxyStore(idle.stores.database as string)
  await using other = await startApi({ ...idle.stores, database: postgres.url, logger: undefined })
  const stomp = await openStomp(other.url)
  await stomp.subscribe('/user/jobs')
  const sent = upTo(limits.maxJobsInFlight + 1).map((number) => stomp.send('echo', number))
  const problems = (await Promise.all(sent)).flatMap(({ problem }) => problem ?? [])
  expect(problems).toEqual(['too_many_jobs'])
  expect(await idle.recorded()).toEqual(upTo(limits.maxJobsInFlight))

  const second = await openStomp(other.url)
  postgres.down()
  expect((await second.send('echo', 0)).problem).toBe('unavailable')
  postgres.refuse(false)
  await expect.poll(() => second.send('echo', 0)).toHaveProperty('job-id')
})

test('a lost key ends its subscription, and lost credentials end the connection', async () => {
  const skip = controlIntervals()
  const config = { connectHeaders: { 'x-user': 'fired' }, heartbeatIncoming: 0 }
  const stomp = await openStomp(api.url, config)
  const [taken, kept] = [await stomp.subscribe('/keys/taken'), await stomp.subscribe('/keys/kept')]
  revoked.add('taken')
  await skip(30_000)
  await taken.messages.atLeast(1)
  await say(api, 'taken', ['a'])
  await stomp.send('say', { key: 'kept', texts: ['a'] })
  await kept.messages.atLeast(1)

  revoked.add('fired')
  await skip(30_000)
  expect(await stomp.closed).toBe(1008)
  expect(taken.messages.items.map(bodyOf)).toMatchObject([{ code: 'forbidden' }])
  expect(kept.messages.items.map(bodyOf)).toMatchObject(['a', { code: 'unauthenticated' }])
  await expect(openStomp(api.url, config)).rejects.toThrow('unauthenticated')
})

test('heartbeats come at the pace asked for, and only a client that is wholly silent is dropped', async () => {
  const skip = controlIntervals()
  const beats = new Inbox<void>()
  const silent = await openStomp(api.url, { heartbeatOutgoing: 1_000 }, { autoPong: false })
  const asleep = await openStomp(api.url, {
    heartbeatIncoming: 1_000,
    heartbeatOutgoing: 1_000,
    onHeartbeatReceived: beats.add,
  })
  // As in a background tab, whose timers have stopped.
  for (const { socket } of [silent, asleep]) socket.send = () => {}
  await skip(1_000)
  await beats.atLeast(1)
  const pinged = once(asleep.socket, 'ping')
  await skip(3_000)
  await pinged
  // The server has heard the first pong by the time that it answers this ping.
  asleep.socket.ping()
  await once(asleep.socket, 'pong')
  await skip(2_000)
  await silent.closed
  await beats.atLeast(6)
  expect(asleep.client.connected).toBe(true)
})

test('a subscriber that stops reading delays nobody, is dropped, and resumes', async () => {
  const skip = controlIntervals()
  const slow = await openStomp(api.url, { heartbeatIncoming: 0 })
  const quick = await openStomp(api.url, { heartbeatIncoming: 0 })
  const [few, all] = [await slow.subscribe('/keys/flood'), await quick.subscribe('/keys/flood')]
  slow.socket.pause()
  for (let job = 0; job < 15; job++) await say(api, 'flood', ['a', 'b', 'c', 'd'], 200_000)
  expect(idsOf(await all.messages.atLeast(60))).toEqual(upTo(60))

  await skip(30_000)
  slow.socket.resume()
  await slow.closed
  const seen = idsOf(few.messages.items)
  expect(seen.length).toBeLessThan(60)
  const rest = await quick.subscribe('/keys/flood', { after: String(seen.length) })
  expect([...seen, ...idsOf(await rest.messages.atLeast(60 - seen.length))]).toEqual(upTo(60))
})
