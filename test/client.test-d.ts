import { drizzle } from 'drizzle-orm/postgres-js'
import { fastify } from 'fastify'
import { type App, connect, defineApp, mutation, reject } from 'inturn'
import { inturnApi, type Routes } from 'inturn/api'
import { type Client, createClient, type EventOf, type Json, type KeyEvent } from 'inturn/client'
import { expectTypeOf, test } from 'vitest'
import { z } from 'zod'

const pay = mutation({
  input: z.object({ id: z.string(), cents: z.string().transform(BigInt) }),
  key: ({ id }) => id,
  events: { paid: z.object({ cents: z.bigint() }) },
  run: ({ cents }) => (cents > 9n ? reject('too_much', { most: 9n }) : { at: new Date() }),
})
const close = mutation({
  input: z.string(),
  key: (id) => id,
  events: { closed: z.object({ why: z.unknown() }) },
  run() {},
})
const ping = mutation({ input: z.null(), key: () => 'ping', run() {} })
const app = defineApp({ mutations: { pay, close, ping } })
const client = createClient<typeof app>({ url: '/' })

test('results and refusals are inferred, as they travel', async () => {
  const job = await client.call('pay', { id: 'a', cents: '1' })
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ at: string }>()
  if (job.status === 'rejected') {
    expectTypeOf(job.error.code).toEqualTypeOf<'too_much'>()
    expectTypeOf(job.error.detail).toEqualTypeOf<{ most: string }>()
  }
  const ticket = await client.submit('pay', { id: 'a', cents: '1' })
  expectTypeOf(await ticket.outcome()).toEqualTypeOf<typeof job>()
  expectTypeOf(client.ticket('pay', 'id')).toEqualTypeOf<typeof ticket>()
})

test('submit takes a transaction, and call does not', async () => {
  const inturn = connect({ app, database: '', redis: '' })
  await drizzle('').transaction(async (tx) => {
    const ticket = await inturn.submit('ping', null, { tx, delayMs: 1 })
    expectTypeOf((await ticket.cancel()).status).toEqualTypeOf<'cancelled'>()
    // @ts-expect-error: it would wait for ever
    await inturn.call('ping', null, { tx })
    // @ts-expect-error: a database is no transaction
    await inturn.submit('ping', null, { tx: drizzle('') })
  })
})

test("an event's type narrows its data", async () => {
  for await (const event of client.watch('a')) {
    expectTypeOf(event).toEqualTypeOf<EventOf<typeof app>>()
    expectTypeOf(event.type).toEqualTypeOf<'paid' | 'closed'>()
    if (event.type === 'paid') expectTypeOf(event.data).toEqualTypeOf<{ cents: string }>()
    // @ts-expect-error: only one type of event has cents
    event.data.cents
  }
})

test('an event has a jobId only if the watch asks for it', async () => {
  for await (const event of client.watch('a', { withJobId: true })) {
    expectTypeOf(event.jobId).toEqualTypeOf<string>()
    if (event.type === 'paid') expectTypeOf(event.data).toEqualTypeOf<{ cents: string }>()
  }
  // @ts-expect-error: the watch did not ask for it
  for await (const event of client.watch('a', { after: 0 })) event.jobId
})

test('wrong names, inputs, codes and options do not compile', async () => {
  // @ts-expect-error: no such mutation
  client.ticket('pai', 'id')
  // @ts-expect-error: the caller sends what the schema takes, not what it gives
  await client.submit('pay', { id: 'a', cents: 1n })
  // @ts-expect-error: the input of another mutation
  await client.call('close', null)
  // @ts-expect-error: over HTTP, the headers say who calls
  await client.call('ping', null, { caller: { id: 'admin' } })
  const job = await client.call('pay', { id: 'a', cents: '1' })
  // @ts-expect-error: only a committed job has a result
  job.result
  // @ts-expect-error: no such refusal
  job.status === 'rejected' && job.error.code === 'too_little'
  // @ts-expect-error: it takes the app's type, not its mutations'
  createClient<typeof app.mutations>({ url: '/' })
})

test('a Date or a bigint may be sent only where the schema takes its string', async () => {
  const taking = <Schema extends z.ZodType>(input: Schema) =>
    mutation({ input, key: () => 'k', run() {} })
  type Tree = { at: Date | string; children: Tree[] }
  const mutations = {
    dated: taking(z.object({ stays: z.array(z.object({ at: z.date() })) })),
    big: taking(z.bigint().nullable()),
    coerced: taking(z.object({ at: z.coerce.date(), cents: z.coerce.bigint<bigint | string>() })),
    tree: taking({} as z.ZodType<Tree, Tree>),
    json: taking(z.object({ any: z.json(), pair: z.tuple([z.int(), z.unknown()]).optional() })),
    hidden: mutation({ input: z.null(), key: () => 'k', internal: true, run() {} }),
  }
  const http = createClient<App<typeof mutations>>({ url: '/' })
  // @ts-expect-error: z.date() refuses the string that arrives
  await http.submit('dated', { stays: [{ at: new Date() }] })
  // @ts-expect-error: and so does z.bigint()
  await http.submit('big', 1n)
  await http.submit('big', null)
  await http.submit('coerced', { at: new Date(), cents: 1n })
  await http.submit('tree', { at: '', children: [{ at: new Date(), children: [] }] })
  await http.submit('json', { any: [{ deep: [1] }], pair: [1, 'a'] })
  // @ts-expect-error: only server code reaches it
  await http.submit('hidden', null)
})

test('without the type of an app, anything may be sent and JSON comes back', async () => {
  const untyped = createClient({ url: '/' })
  const job = await untyped.call('any', { thing: 1 })
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<Json>()
  if (job.status === 'rejected') expectTypeOf(job.error.code).toEqualTypeOf<string>()
  expectTypeOf(untyped.watch('a')).toEqualTypeOf<AsyncIterable<KeyEvent>>()
})

test('code that takes a client also takes what connect() gives', () => {
  const inturn = connect({ app, database: '', redis: '' })
  expectTypeOf(inturn).toExtend<Client<typeof app>>()
})

test('routes that are typed for an app with events fit the plugin', () => {
  const routes: Routes<typeof app> = async () => {}
  fastify().register(inturnApi, { app, database: '', redis: '', routes })
})
