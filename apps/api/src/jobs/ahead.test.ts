import { randomUUID } from 'node:crypto'
import { createClient } from '@inturn/client'
import { connect, defineApp, mutation } from '@inturn/core'
import { range } from '@inturn/test-support/crowd'
import postgres from 'postgres'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { type Api, freshStores, startApi } from '../api.fixture.ts'
import { workOn } from '../worker.fixture.ts'

const base = { input: z.array(z.string()), key: (keys) => keys }
const app = defineApp({
  mutations: {
    touch: mutation({ ...base, run: () => 'done' }),
    flaky: mutation({
      ...base,
      backoffMs: 600_000,
      run() {
        throw new Error('Not yet.')
      },
    }),
  },
})

let stores: Awaited<ReturnType<typeof freshStores>>
let api: Api

beforeAll(async () => {
  stores = { ...(await freshStores()), app }
  api = await startApi({}, stores)
})

afterAll(() => api.close())

const aheadOf = (tickets) => Promise.all(tickets.map(async (it) => (await it.status()).ahead))

test.for(['the HTTP client', 'connect'])(
  'with %s, ahead counts the jobs before a job in its longest line',
  async (kind) => {
    await using inturn = connect({ ...stores, app })
    const client = kind === 'connect' ? inturn : createClient({ url: api.url })
    const [a, b, c] = range(3).map(() => randomUUID())
    const delayed = await client.submit('touch', [b], { delayMs: 600_000 })
    const tickets = []
    for (const keys of [[a], [b], [b], [b, c], [a, c, b], [a], [c]]) {
      tickets.push(await client.submit('touch', keys))
    }
    expect(await aheadOf(tickets)).toEqual([0, 0, 1, 2, 3, 2, 2])
    expect(await delayed.status()).toMatchObject({ status: 'pending', dueAt: expect.any(String) })
    expect(await delayed.status()).not.toHaveProperty('ahead')

    await tickets[3].cancel()
    expect(await aheadOf(tickets)).toEqual([0, 0, 1, undefined, 2, 2, 1])
    expect(await tickets[3].status()).toMatchObject({ status: 'cancelled' })

    const { id } = tickets[2]
    expect(await client.ticket('touch', id).status()).toMatchObject({ id, ahead: 1 })
    await expect(client.ticket('flaky', id).status()).rejects.toMatchObject({ code: 'unknown_job' })
    const signal = AbortSignal.abort(new Error('Stop.'))
    await expect(tickets[2].status({ signal })).rejects.toThrow('Stop.')
  },
)

test('a submit does not count, and a wait that runs out counts at its end', async () => {
  const submit = () => api.post('/mutations/touch', ['wait'], { prefer: 'wait=0' })
  const [first, , third] = [await submit(), await submit(), await submit()]
  expect(third.body).not.toHaveProperty('ahead')
  const waiting = api.get(`/jobs/${third.body.id}`, { prefer: 'wait=2' })
  expect((await api.get(`/jobs/${third.body.id}`)).body.ahead).toBe(2)
  await api.send(`/jobs/${first.body.id}`, { method: 'DELETE' })
  expect((await waiting).body.ahead).toBe(1)
})

test('a job in backoff stays first, and a delayed job joins the end when it is due', async () => {
  const own = { ...(await freshStores()), app }
  await using inturn = connect(own)
  const sql = postgres(own.database, { max: 1 })
  onTestFinished(() => sql.end())
  const delayed = await inturn.submit('touch', ['k'], { delayMs: 600_000 })
  const flaky = await inturn.submit('flaky', ['k'])
  const next = await inturn.submit('touch', ['k'])
  await using _worker = await workOn({ stores: own })
  await expect.poll(flaky.status, { timeout: 20_000 }).toMatchObject({ attempts: 1, ahead: 0 })

  await sql`update inturn.jobs set due_at = now() where id = ${delayed.id}`
  await expect.poll(() => aheadOf([next, delayed]), { timeout: 20_000 }).toEqual([1, 2])
  await flaky.cancel()
  const ended = await delayed.outcome()
  expect(await delayed.status()).toEqual(ended)
})
