import { once } from 'node:events'
import { limits } from '@inturn/client'
import { Inbox, openSocket, openStomp } from '@inturn/test-support/watchers'
import { expect, test } from 'vitest'
import { controlIntervals, shareLiveApi } from '../live.fixture.ts'

const api = shareLiveApi()

const connect = 'CONNECT\naccept-version:1.2\n\n\0'
const subscribe = 'SUBSCRIBE\nid:0\ndestination:/user/jobs\n\n\0'
const sendTo = (key: string, text: unknown) =>
  `SEND\ndestination:/mutations/say\n\n${JSON.stringify({ key, texts: [String(text)] })}\0`

/** A WebSocket without a STOMP client, for frames that none would write. */
async function openBare() {
  const socket = openSocket(api.url)
  const frames = new Inbox<string>()
  socket.on('message', (bytes) => frames.add(String(bytes)))
  await once(socket, 'open')
  return { socket, frames, closed: once(socket, 'close') }
}

async function saidOn(key: string, count: number): Promise<string[]> {
  const { messages } = await (await openStomp(api.url)).subscribe(`/keys/${key}`, { after: '0' })
  return (await messages.atLeast(count)).map(({ body }) => JSON.parse(body))
}

test.for([
  ['Send CONNECT first', subscribe],
  ['Only STOMP 1.2', 'CONNECT\naccept-version:1.0,1.1\n\n\0'],
  ['Only STOMP 1.2', 'CONNECT\n\n\0'],
  ['heart-beat takes two numbers', 'CONNECT\naccept-version:1.2\nheart-beat:10\n\n\0'],
  ['connected already', connect + connect],
  ['no command \\"send\\"', `${connect}send\n\n\0`],
  ['needs the header destination', `${connect}SEND\n\n{}\0`],
  ['needs the header id', `${connect}SUBSCRIBE\ndestination:/user/jobs\n\n\0`],
  ['id 0 is in use', connect + subscribe + subscribe],
  ['take no ACK', `${connect}ACK\nid:1\n\n\0`],
  ['transactions are not supported', `${connect}BEGIN\ntransaction:t\n\n\0`],
  ['transactions are not supported', `${connect}SEND\ndestination:/a\ntransaction:t\n\n\0`],
  ['a name, a colon and a value', `${connect}SEND\n{}\n\n\0`],
  ['an empty line', `${connect}SEND\ndestination:/a\n\0`],
  ['write a backslash as', `${connect}SEND\ndestination:/a\\b\n\n\0`],
  ['counts bytes, not characters', `${connect}SEND\ncontent-length:3\n\n"방"\0`],
  ['must be a whole number', `${connect}SEND\ncontent-length:-1\n\n\0`],
  ['must be UTF-8', Buffer.from(`${connect}SEND\nname:Zoë\n\n\0`, 'latin1')],
  ['over the limit', `${connect}SEND\n\n${'x'.repeat(limits.maxFrameBytes)}\0`],
] as const)('a fault of protocol ends the connection with an ERROR: %s', async ([cause, sent]) => {
  const { socket, frames, closed } = await openBare()
  socket.send(sent)
  expect((await closed)[0]).toBe(1002)
  expect(frames.items.at(-1)).toMatch(/^ERROR\nmessage:/)
  expect(frames.items.at(-1)).toContain(cause)
})

test('frames before a fault are served, the ERROR names its receipt, and later ones are not', async () => {
  const { socket, frames, closed } = await openBare()
  socket.send(`${connect}${sendTo('fault', 'before')}NACK\nreceipt:r\n\n\0${sendTo('fault', 'no')}`)
  await closed
  expect(frames.items.at(-1)).toContain('\nreceipt-id:r\n')
  await (await openStomp(api.url)).send('say', { key: 'fault', texts: ['later'] })
  expect(await saidOn('fault', 2)).toEqual(['before', 'later'])
})

test('the receipt of DISCONNECT comes once earlier SENDs are recorded', async () => {
  const { socket, frames, closed } = await openBare()
  socket.send(`${connect}${sendTo('parting', 'bye')}DISCONNECT\nreceipt:r\n\n\0`)
  expect((await frames.atLeast(2))[1]).toBe('RECEIPT\nreceipt-id:r\n\n\0')
  expect(await api.recorded()).toContainEqual({ key: 'parting', texts: ['bye'] })
  expect((await closed)[0]).toBe(1000)
})

test('SENDs are not lost when the client closes right behind them', async () => {
  const { socket } = await openBare()
  const texts = Array.from({ length: 50 }, (_, index) => String(index))
  socket.send(connect)
  for (const text of texts) {
    // Each SUBSCRIBE takes a trip to Postgres, so the close arrives long before the last is served.
    socket.send(`SUBSCRIBE\nid:${text}\ndestination:/keys/other\n\n\0${sendTo('hasty', text)}`)
  }
  socket.close()
  expect(await saidOn('hasty', 50)).toEqual(texts)
})

test('a socket that never sends CONNECT is closed', async () => {
  const skip = controlIntervals()
  const { frames, closed } = await openBare()
  await skip(15_000)
  await closed
  expect(frames.items).toEqual([expect.stringContaining('No CONNECT')])
})

test('a message far over the limit closes the socket, and logs nothing', async () => {
  const { socket, closed } = await openBare()
  const logged = api.log.length
  socket.send('\n'.repeat(4 * limits.maxFrameBytes + 1))
  expect((await closed)[0]).toBe(1009)
  expect(api.log.slice(logged)).toEqual([])
})

test('a request that is no WebSocket is told what /stomp is', async () => {
  expect((await api.get('/stomp')).body).toMatchObject({
    status: 400,
    detail: expect.stringContaining('Upgrade'),
  })
})
