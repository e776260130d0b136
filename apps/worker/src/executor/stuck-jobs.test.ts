import { once } from 'node:events'
import { cancelJob, effect, resource, Stores } from '@inturn/core'
import { byCode, pauseKey } from '@inturn/db'
import { startProxy } from '@inturn/test-support/proxy'
import { sql } from 'drizzle-orm'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const note = on(async ({ text }, { tx }) => void (await write(tx, text)))
const timeoutMs = 3_600_000
const never = new Promise(() => {})
const outside = (run) => effect({ input: z.any(), key: () => 'k', timeoutMs, run })

test.each([
  ['a promise', () => never, {}],
  ['a query', (tx) => tx.execute(sql`select pg_sleep(3600)`), {}],
  ['a promise, with an expiry', () => never, { expiresInMs: 60_000 }],
])('cancelling a job that hangs in %s signals it, and frees its key', async (_, hang, timing) => {
  const running = latch()
  const hung = on(
    async (_, { tx, signal }) => {
      await write(tx, 'hung')
      running.open(signal)
      await hang(tx)
    },
    { timeoutMs },
  )
  const { inturn, work, notes, logs } = await rig({ hung, note })
  const ticket = await inturn.submit('hung', { key: 'k' }, timing)
  await inturn.submit('note', { key: 'k', text: 'behind' })
  await work()
  const signal = await running.opened
  await ticket.cancel()
  await vi.waitFor(async () => expect(await notes()).toEqual(['behind']), 8_000)
  expect(signal.reason).toMatchObject({ name: 'AbortError', message: 'The job was cancelled.' })
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test("cancelling a resource's job whose load hangs frees its key", async () => {
  const loading = latch()
  const held = resource({ name: 'held', load: () => never.then(loading.open()), save() {} })
  const add = held.mutation({ input: z.any(), on: () => 1, timeoutMs, apply() {} })
  const { inturn, work, notes } = await rig({ add, note })
  const ticket = await inturn.submit('add', null)
  await inturn.submit('note', { key: 'held:1', text: 'behind' })
  await work()
  await loading.opened
  await ticket.cancel()
  await vi.waitFor(async () => expect(await notes()).toEqual(['behind']), 8_000)
})

test('an operator can cancel an effect whose worker is gone, though its key is paused', async () => {
  const running = latch()
  const { inturn, work, db, options } = await rig({
    call: outside(() => never.then(running.open())),
  })
  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  const { id } = await inturn.submit('call', null)
  const worker = await work()
  await running.opened
  await pauseKey(db, 'k')
  await expect(cancelJob(stores, id, { operator: byCode })).rejects.toMatchObject({
    code: 'too_late',
  })
  await worker.close()
  // As a worker that is killed leaves it.
  await db`update inturn.jobs set started = true`
  await expect(cancelJob(stores, id, {})).rejects.toMatchObject({ code: 'too_late' })
  expect(await cancelJob(stores, id, { operator: byCode })).toMatchObject({ status: 'cancelled' })
})

test('a job that meets a deadlock on every run slows down, and fails in the end', async () => {
  const doomed = on(
    () => {
      throw new postgres.PostgresError({ code: '40P01', message: 'deadlock' })
    },
    { maxAttempts: 2 },
  )
  const { inturn, work, db, logs } = await rig({ doomed })
  const ticket = await inturn.submit('doomed', { key: 'k' })
  await work()
  const waits = () => logs.flatMap(({ retryInMs }) => retryInMs ?? [])
  await vi.waitUntil(() => waits().length >= 3, 8_000)
  expect(waits().slice(0, 3)).toEqual([25, 50, 100])
  await vi.waitUntil(async () => {
    await db`update inturn.jobs set free_retries = 100`
    return (await db`select from inturn.line`).length === 0
  }, 8_000)
  expect(await ticket.outcome()).toMatchObject({ error: { code: 'handler_error' }, attempts: 2 })
})

test('an effect is not run again because its result met a lost connection', async () => {
  let runs = 0
  const call = outside(async (_, { submit }) => {
    submit(note, { key: 'k', text: `run ${++runs}` })
    if (runs === 1) void proxy.dropReplyTo(/begin isolation|inturn\.claim|\{"?k"?\}/)
    return runs
  })
  const { inturn, work, options, notes } = await rig({ call, note })
  const url = new URL(options.database)
  const proxy = await startProxy(Number(url.port))
  onTestFinished(() => proxy.close())
  await work({ database: Object.assign(url, { port: proxy.port }).href })
  expect(await inturn.call('call', null)).toMatchObject({ result: 1 })
  await vi.waitFor(async () => expect(await notes()).toEqual(['run 1']), 8_000)
})

test('the log names the job whose lease was lost', async () => {
  const running = latch()
  const call = outside((_, { signal }) => once(signal, 'abort', running.open()))
  const { inturn, work, logs } = await rig({ call })
  const { id } = await inturn.submit('call', null)
  const worker = await work()
  await running.opened
  await worker.close()
  expect(logs.filter(({ level }) => level >= 40)).toMatchObject([{ key: 'k', job: id }])
})
