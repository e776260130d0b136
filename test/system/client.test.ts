import { randomUUID } from 'node:crypto'
import { getEventListeners } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { range } from '@inturn/test-support/crowd'
import { startProxy } from '@inturn/test-support/proxy'
import { freshFolder } from '@inturn/test-support/stores'
import { shareSystem } from '@inturn/test-support/system'
import { createClient, GaveUpError, ProblemError } from 'inturn/client'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import type app from '../apps/notes/app.ts'

const system = shareSystem({ app: 'test/apps/notes/app.ts', apis: 2, workers: 1 })

const portOf = (index: number) => Number(new URL(system.apis[index].url).port)

/** A client behind a proxy, which counts its tries; and one that goes round the proxy. */
async function setUp({ tokens = ['ann'], retryForMs = 30_000 } = {}) {
  const proxy = await startProxy(portOf(0))
  onTestFinished(proxy.close)
  const headers = vi.fn(async () => ({
    authorization: tokens.length > 1 ? (tokens.shift() as string) : tokens[0],
  }))
  const key = randomUUID()
  const direct = createClient<typeof app>({
    url: system.apis[1].url,
    headers: { authorization: 'ann' },
  })
  return {
    proxy,
    key,
    direct,
    client: createClient<typeof app>({
      url: `http://127.0.0.1:${proxy.port}`,
      headers,
      retryForMs,
    }),
    tries: () => headers.mock.calls.length,
    seeTries: (count: number) =>
      vi.waitUntil(() => headers.mock.calls.length >= count, { timeout: 30_000, interval: 5 }),
    note: (...texts: string[]) => direct.call('note', { key, texts }),
    countJobs: async () =>
      (await system.sql`select from inturn.jobs where ${key} = any(keys)`).length,
  }
}

async function closedGate() {
  const gate = join(await freshFolder(), 'gate')
  const open = () => writeFile(gate, '')
  onTestFinished(open)
  return { gate, open }
}

/** The clock runs as ever, and can be put forward. */
function controlTimers(): void {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true })
  onTestFinished(() => void vi.useRealTimers())
}

describe('jobs', () => {
  test('a call takes one request, and gives a result or a refusal', async () => {
    const { client, key, tries } = await setUp()
    const { signal } = new AbortController()
    const committed = await client.call('note', { key, texts: ['a'] }, { signal })
    expect(committed).toMatchObject({ status: 'committed', result: { by: 'ann' } })
    const refused = await client.call('note', { key, texts: ['a', ''] }, { signal })
    expect(refused).toMatchObject({
      status: 'rejected',
      error: { code: 'empty', detail: { at: 1 } },
    })
    expect(tries()).toBe(2)
    expect(getEventListeners(signal, 'abort')).toEqual([])
  })

  test('inputs travel as they do through connect()', async () => {
    const { client } = await setUp()
    const job = await client.call('echo', { big: 2n ** 70n, at: new Date(0), text: '김\u2028🙂' })
    expect(job).toMatchObject({
      result: { big: '1180591620717411303424', at: '1970-01-01T00:00:00.000Z', text: '김\u2028🙂' },
    })
    expect(await client.call('echo', undefined)).toMatchObject({ result: null })
  })

  test('a ticket is resumed by its id, under its own mutation and caller only', async () => {
    const { client, direct, key, tries, seeTries } = await setUp()
    const { gate, open } = await closedGate()
    const { id, duplicate } = await direct.submit('note', { key, texts: [], gate })
    const outcome = client.ticket('note', id).outcome()
    await seeTries(2)
    await expect(direct.ticket('echo', id).outcome()).rejects.toMatchObject({ code: 'unknown_job' })
    const stranger = createClient({ url: system.apis[0].url })
    await expect(stranger.ticket('note', id).outcome()).rejects.toMatchObject({ status: 404 })
    await open()
    expect(await outcome).toMatchObject({ id, status: 'committed' })
    expect([duplicate, tries()]).toEqual([false, 2])
  })

  test('an idempotency key names one job, whatever its spaces and quotes', async () => {
    const { client, key } = await setUp()
    const send = (idempotencyKey: string) =>
      client.submit('note', { key, texts: [] }, { idempotencyKey })
    const tickets = await Promise.all(['k', ' k ', '"k"', 'k\\'].map(send))
    expect(new Set(tickets.map(({ id }) => id)).size).toBe(4)
    expect(await send('"k"')).toMatchObject({ id: tickets[2].id, duplicate: true })
  })

  test('a problem is thrown with its fields, and is not retried', async () => {
    const { client, tries } = await setUp()
    const error = await client.submit('note', { key: 'a', texts: [7 as never] }).catch((e) => e)
    expect(error).toBeInstanceOf(ProblemError)
    expect(error).toMatchObject({
      status: 400,
      code: 'invalid_input',
      errors: [{ field: 'texts[0]' }],
    })
    expect(tries()).toBe(1)
  })

  test('a submit whose reply is lost is sent again, and makes one job', async () => {
    const { client, proxy, key, tries, countJobs } = await setUp()
    void proxy.dropReplyTo(/^POST/)
    expect(await client.call('note', { key, texts: [] })).toMatchObject({ status: 'committed' })
    expect([tries(), await countJobs()]).toEqual([2, 1])
  })

  test('a submit that meets silence is sent again, and makes one job', async () => {
    const { client, proxy, key, seeTries, countJobs } = await setUp()
    controlTimers()
    proxy.stall(true)
    const submitted = client.submit('note', { key, texts: [] })
    await seeTries(1)
    await vi.advanceTimersByTimeAsync(15_000)
    await seeTries(2)
    proxy.stall(false)
    await (await submitted).outcome()
    expect(await countJobs()).toBe(1)
  })

  test('a 5xx is retried, with fresh headers each time', async () => {
    const { client, key } = await setUp({ tokens: ['broken', 'broken', 'bob'] })
    expect(await client.call('note', { key, texts: [] })).toMatchObject({ result: { by: 'bob' } })
  })

  test('a submit that is given up leaves the key that finds its job', async () => {
    const { client, proxy, key, countJobs } = await setUp({ retryForMs: 200 })
    void proxy.dropReplyTo(/^POST/).then(() => proxy.refuse(true))
    const error = await client.submit('note', { key, texts: [] }).catch((e) => e)
    expect(error).toBeInstanceOf(GaveUpError)
    proxy.refuse(false)
    const { idempotencyKey } = error
    const ticket = await client.submit('note', { key, texts: [] }, { idempotencyKey })
    expect([ticket.duplicate, await countJobs()]).toEqual([true, 1])
  })

  test('a retry that is denied does not claim that nothing was recorded', async () => {
    const { client, proxy, key, countJobs } = await setUp({ tokens: ['ann', 'expired', 'ann'] })
    void proxy.dropReplyTo(/^POST/)
    const error = await client.submit('note', { key, texts: [] }).catch((e) => e)
    expect(error).toMatchObject({ name: 'GaveUpError', cause: { code: 'unauthenticated' } })
    const { idempotencyKey } = error
    const ticket = await client.submit('note', { key, texts: [] }, { idempotencyKey })
    expect([ticket.duplicate, await countJobs()]).toEqual([true, 1])
  })

  test('the wait for an accepted job outlasts an outage, and moves to another API', async () => {
    const { client, proxy, key, seeTries } = await setUp({ retryForMs: 0 })
    const { gate, open } = await closedGate()
    const outcome = (await client.submit('note', { key, texts: [], gate })).outcome()
    proxy.refuse(true)
    proxy.cut()
    await seeTries(4)
    await open()
    proxy.retarget(portOf(1))
    proxy.refuse(false)
    expect(await outcome).toMatchObject({ status: 'committed' })
  })

  test('a signal ends the wait with its reason, and the job goes on', async () => {
    const { client, key, seeTries, countJobs } = await setUp()
    const { gate, open } = await closedGate()
    const input = { key, texts: [], gate }
    await expect(client.call('note', input, { signal: AbortSignal.abort('no') })).rejects.toBe('no')
    const ticket = await client.submit('note', input)
    const leaving = new AbortController()
    const waiting = ticket.outcome({ signal: leaving.signal })
    await seeTries(2)
    leaving.abort('left')
    await expect(waiting).rejects.toBe('left')
    await open()
    expect(await ticket.outcome()).toMatchObject({ status: 'committed' })
    expect(await countJobs()).toBe(1)
  })
})

async function take(events: AsyncIterator<{ id: number; data: string }>, count: number) {
  const taken: string[] = []
  while (taken.length < count) {
    const { id, data } = (await events.next()).value
    taken.push(`${id} ${data}`)
  }
  return taken
}

describe('watch', () => {
  /** Ends with the test. */
  function watch(client: Awaited<ReturnType<typeof setUp>>['client'], key: string, after?: number) {
    const leaving = new AbortController()
    onTestFinished(() => leaving.abort())
    const events = client.watch(key, { after, signal: leaving.signal })[Symbol.asyncIterator]()
    return { events, leave: () => leaving.abort() }
  }

  test('any key and any text come through, and a signal ends the iteration', async () => {
    const { client } = await setUp()
    const key = '방/7?a=%2F#b ..'
    const texts = ['skipped', 'a\n\nid: 9\r\ndata: 1', '김'.repeat(80_000), 'unread']
    await client.call('note', { key, texts })
    const { events, leave } = watch(client, key, 1)
    expect((await events.next()).value).toEqual({ id: 2, type: 'noted', data: texts[1] })
    expect((await events.next()).value).toEqual({ id: 3, type: 'noted', data: texts[2] })
    leave()
    expect(await events.next()).toEqual({ done: true, value: undefined })
  })

  test('a watch from now that is cut before its first event misses nothing', async () => {
    const { client, proxy, key, note, seeTries } = await setUp({ retryForMs: 0 })
    await note('before')
    const reads = vi.spyOn(TextDecoder.prototype, 'decode')
    onTestFinished(() => reads.mockRestore())
    const taken = take(watch(client, key).events, 1)
    await vi.waitUntil(() => reads.mock.results.some(({ value }) => /^id: 1$/m.test(value)), 30_000)
    proxy.refuse(true)
    proxy.cut()
    await note('meanwhile')
    await seeTries(3)
    proxy.refuse(false)
    expect(await taken).toEqual(['2 meanwhile'])
  })

  test('cuts in mid-stream, and changes of API, cause no gap and no repeat', async () => {
    const { client, proxy, key, note, tries } = await setUp()
    const texts = range(300).map((index) => `${index}`.padEnd(2_000, '.'))
    const { events } = watch(client, key, 0)
    const taken: string[] = []
    for (const round of range(6)) {
      await note(...texts.slice(round * 50, round * 50 + 50))
      taken.push(...(await take(events, round * 50 + 1 - taken.length)))
      proxy.retarget(portOf((round + 1) % 2))
      proxy.cut()
    }
    taken.push(...(await take(events, texts.length - taken.length)))
    expect(taken).toEqual(texts.map((text, index) => `${index + 1} ${text}`))
    expect(tries()).toBeGreaterThanOrEqual(6)
  })

  test.for(['SIGKILL', 'SIGTERM'] as const)(
    'a watch and a call go on when their API is restarted after %s',
    async (signal) => {
      const { client, proxy, key, note, countJobs } = await setUp()
      const { gate, open } = await closedGate()
      const api = await system.startApi()
      proxy.retarget(Number(new URL(api.url).port))
      const { events } = watch(client, key, 0)
      await note('before')
      expect(await take(events, 1)).toEqual(['1 before'])
      const taken = take(events, 3)
      const called = client.call('note', { key, texts: ['during'], gate })
      await vi.waitUntil(async () => (await countJobs()) === 2, 30_000)

      proxy.refuse(true)
      api.signal(signal)
      await api.exited
      await open()
      await note('meanwhile')
      const next = await system.startApi()
      onTestFinished(async () => void (await next.kill()))
      proxy.retarget(Number(new URL(next.url).port))
      proxy.refuse(false)

      expect(await called).toMatchObject({ status: 'committed' })
      await note('after')
      expect(await taken).toEqual(['2 during', '3 meanwhile', '4 after'])
    },
  )

  test('a stream that falls silent is replaced', async () => {
    const { client, proxy, key, note, seeTries } = await setUp()
    controlTimers()
    const { events } = watch(client, key, 0)
    await note('first')
    expect(await take(events, 1)).toEqual(['1 first'])
    proxy.stall(true)
    const taken = take(events, 2)
    await note('second')
    await vi.advanceTimersByTimeAsync(30_000)
    await seeTries(2)
    proxy.stall(false)
    await note('third')
    expect(await taken).toEqual(['2 second', '3 third'])
  })

  test('a watch that is turned down throws, at first or when it resumes', async () => {
    const { client, proxy, key, note } = await setUp({ tokens: ['ann', 'ann', 'expired'] })
    await expect(watch(client, 'secret').events.next()).rejects.toMatchObject({ code: 'forbidden' })
    await note('first')
    const { events } = watch(client, key, 0)
    await events.next()
    proxy.cut()
    await expect(events.next()).rejects.toMatchObject({ code: 'unauthenticated' })
  })
})
