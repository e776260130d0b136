// The API runs with a heap of 512 MB, and dies if any of these loads is not bounded.

import { once } from 'node:events'
import { type ClientRequest, request } from 'node:http'
import { connect } from 'node:net'
import { json, text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { fromClients, range } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { eventsPath, Inbox, openSocket, openStomp, openStream } from '@inturn/test-support/watchers'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'

const env = { NODE_OPTIONS: '--max-old-space-size=512' }
const system = shareSystem({ app: 'test/apps/bulky/app.ts', apis: 1, workers: 1, env })
const ann = { user: 'ann' }
const asAnn = { 'x-user': 'ann' }
const MiB = 2 ** 20
const bytes = 250_000
const heartbeatBytes = 1
const timeout = 240_000

function post(path: string, headers: object): ClientRequest {
  const posting = request(system.apis[0].url + path, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', ...headers },
  })
  onTestFinished(() => void posting.on('error', () => {}).destroy())
  return posting
}

async function replyTo(posting: ClientRequest) {
  const [response] = await once(posting, 'response')
  const body = await json(response)
  // Like curl, this stops an upload that has been answered.
  posting.on('error', () => {}).destroy()
  return { status: response.statusCode, headers: response.headers, body }
}

async function expectSmallSubmit(): Promise<void> {
  expect((await system.post('/mutations/take', 1, ann)).status).toBe(202)
}

/** Delayed, so that the worker leaves the machine to the API. */
function batchOf(count: number, input: unknown): Buffer {
  const jobs = range(count).map(() => ({ mutation: 'take', input, delayMs: 3_600_000 }))
  return Buffer.from(JSON.stringify({ jobs }))
}

test.for([
  ['text', 60, true, () => batchOf(32, 'x'.repeat(258_000))],
  ['text', 600, true, () => batchOf(32, 'x'.repeat(258_000))],
  ['text with no declared length', 60, false, () => batchOf(32, 'x'.repeat(258_000))],
  ['empty objects', 60, true, () => batchOf(12, Array(80_000).fill({}))],
] as const)(
  'large batches of %s, %i at once, are served or told to come back',
  { timeout },
  async ([, count, declares, make]) => {
    const body = make()
    const length = declares ? { 'content-length': body.length } : { 'transfer-encoding': 'chunked' }
    const replies = new Inbox<Awaited<ReturnType<typeof replyTo>>>()
    const all = Promise.all(
      range(count).map(() =>
        replyTo(post('/mutations', { ...asAnn, ...length }).end(body)).then(replies.add),
      ),
    )
    await Promise.race([replies.find(({ status }) => status === 503), all])
    await expectSmallSubmit()
    await all
    expect(new Set(replies.items.map(({ status }) => status))).toEqual(new Set([202, 503]))
    for (const { headers, body } of replies.items.filter(({ status }) => status === 503)) {
      expect([headers['retry-after'], body.code]).toEqual(['1', 'overloaded'])
    }
    expect((await replyTo(post('/mutations', asAnn).end(body))).status).toBe(202)
  },
)

test('a client that reads nothing until its upload has ended still gets the refusal', async () => {
  const { hostname, port } = new URL(system.apis[0].url)
  const socket = connect(Number(port), hostname)
  const body = batchOf(32, 'x'.repeat(258_000))
  socket.write(
    `POST /mutations HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n`,
  )
  await promisify(socket.write).call(socket, body)
  expect(await text(socket)).toMatch(/^HTTP\/1.1 401 /)
})

test('a body of millions of empty objects is refused before it is parsed', async () => {
  const { body } = await replyTo(post('/mutations', asAnn).end(batchOf(32, Array(85_000).fill({}))))
  expect(body).toMatchObject({ status: 413, detail: expect.stringContaining('1000000') })
})

test.for([
  ['/mutations', 401],
  ['/mutations/take', 401],
  ['/own', 401],
  ['/nothing', 404],
] as const)(
  'strangers who never finish a body for %s are answered at once',
  async ([path, status]) => {
    const part = Buffer.alloc(MiB - 1, ' ')
    const replies = await Promise.all(
      range(100).map(() => {
        const posting = post(path, { 'content-length': MiB })
        posting.write(part)
        return replyTo(posting)
      }),
    )
    expect(new Set(replies.map((reply) => reply.status))).toEqual(new Set([status]))
    await expectSmallSubmit()
  },
)

test('WebSockets that never finish a message are closed, and leave room for others', {
  timeout,
}, async () => {
  const part = Buffer.alloc(3 * MiB, '\n')
  const codes = new Inbox<number>()
  for (const _ of range(100)) {
    const socket = openSocket(system.apis[0].url).on('error', () => {})
    socket.once('open', () => socket.send(part, { fin: false })).once('close', codes.add)
    socket.once(
      'message',
      (frame) => String(frame).includes('problem:overloaded') && codes.add(503),
    )
  }
  await codes.find((code) => code === 503)
  const stomp = await openStomp(system.apis[0].url, { connectHeaders: asAnn })
  expect(await stomp.send('take', 'x'.repeat(bytes))).toHaveProperty('job-id')
})

describe('with 1 000 results and events of 250 KB', { timeout }, () => {
  const jobs = range(1_000).map((index) => ({
    mutation: 'give',
    input: { key: `k${index % 10}`, bytes },
    idempotencyKey: String(index),
  }))
  let ids: string[]

  beforeAll(async () => {
    ids = (await system.post('/mutations', { jobs }, ann)).body.jobs.map(({ id }) => id)
    for (const id of ids.slice(-10)) await system.outcome({ id }, ann)
  }, timeout)

  test('a batch of repeats gets the results that fit, and a problem for each of the others', async () => {
    const { status, headers, body } = await system.post('/mutations', { jobs }, ann)
    expect([status, headers.get('retry-after')]).toEqual([202, '1'])
    const fitting = Math.floor((16 * MiB) / (bytes + 250))
    expect(body.jobs.map((job) => job.code ?? job.result.length)).toEqual(
      ids.map((_, index) => (index < fitting ? bytes : 'overloaded')),
    )
    for (const [index, job] of body.jobs.entries())
      expect(job.id ?? job.detail).toContain(ids[index])
  })

  test('ten such batches at once are answered, and a new job in one is never left out', async () => {
    const mixed = [...jobs.slice(1), { mutation: 'take', input: 1 }]
    const replies = await Promise.all(
      range(10).map(() => system.post('/mutations', { jobs: mixed }, ann)),
    )
    for (const { status, body } of replies.filter(({ status }) => status !== 503)) {
      expect([status, body.jobs.at(-1).status]).toEqual([202, 'pending'])
    }
  })

  test('3 000 reads at once are answered', async () => {
    const read = async (id: string) => {
      const { body } = await system.get(`/jobs/${id}`, ann)
      return body.code ?? body.result.length
    }
    const answers = new Set(await Promise.all([...ids, ...ids, ...ids].map(read)))
    answers.delete('overloaded')
    expect(answers).toEqual(new Set([bytes]))
  })

  test('STOMP clients that repeat them all without reading get them once they read', async () => {
    const inboxes = []
    for (const _ of range(3)) {
      // The library sees none of the frames below, and would take the server for silent.
      const config = { connectHeaders: asAnn, heartbeatIncoming: 0, heartbeatOutgoing: 0 }
      const stomp = await openStomp(system.apis[0].url, config)
      await stomp.subscribe('/user/jobs')
      const sizes = new Inbox<number>()
      stomp.socket
        .removeAllListeners('message')
        .on('message', ({ length }) => length > heartbeatBytes && sizes.add(length))
      stomp.socket.pause()
      for (const { input, idempotencyKey } of jobs) {
        const headers = { 'idempotency-key': idempotencyKey }
        stomp.client.publish({
          destination: '/mutations/give',
          headers,
          body: JSON.stringify(input),
        })
      }
      inboxes.push({ stomp, sizes })
    }
    await expectSmallSubmit()
    for (const { stomp } of inboxes) stomp.socket.resume()
    for (const { sizes } of inboxes)
      expect(Math.min(...(await sizes.atLeast(1_000)))).toBeGreaterThan(bytes)
  })

  test('600 watchers that have caught up keep nothing of what they were sent', async () => {
    await fromClients(10, 600, async (index) => {
      const url = `${system.apis[0].url}${eventsPath(`k${index % 10}`)}?after=95`
      const watching = request(url, { headers: asAnn, agent: false })
      onTestFinished(() => void watching.on('error', () => {}).destroy())
      const [response] = await once(watching.end(), 'response')
      let received = 0
      await new Promise((resolve, reject) => {
        response.on('error', reject).on('data', ({ length }) => {
          received += length
          if (received > 5 * bytes) resolve(undefined)
        })
      })
    })
    await expectSmallSubmit()
  })

  test('1 000 watchers that do not read leave room for small events, and a reader misses nothing', async () => {
    const urlOf = (key: string, after: number) =>
      `${system.apis[0].url}${eventsPath(key)}?after=${after}`
    const watch = (key: string) => openStream(urlOf(key, 0), asAnn)
    const stalled = []
    await fromClients(100, 1_000, async (index) => {
      const watching = request(urlOf(`k${index % 10}`, index % 47), {
        headers: asAnn,
        agent: false,
      })
      stalled.push(watching.on('error', () => {}).end())
      await once(watching, 'response')
    })
    const [small, reader] = [await watch('small'), await watch('k0')]
    await system.submit('give', { key: 'small', bytes: 1 }, ann)
    await small.events.atLeast(1)

    for (const watching of stalled) watching.destroy()
    const events = await reader.events.atLeast(100)
    expect(events.map(({ id }) => Number(id))).toEqual(range(100).map((index) => index + 1))
  })
})
