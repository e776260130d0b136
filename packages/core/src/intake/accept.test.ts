import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import {
  freshDatabase,
  freshFolder,
  freshNamespace,
  testRedisUrl,
} from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { Gateway } from '../gateway.ts'
import { connect, defineApp, migrate, mutation } from '../index.ts'
import { anonymous } from '../jobs/encoding.ts'
import { deriveId, fingerprintOf } from '../jobs/identity.ts'

const base = { input: z.any(), key: (input) => input?.key ?? 'k', run() {} }
const app = defineApp({
  mutations: {
    plain: mutation(base),
    clicked: mutation({ ...base, dedupeWindowMs: 600_000 }),
    hook: mutation({ ...base, dedupeScope: 'caller', dedupeBy: ({ event }) => event }),
    own: mutation({ ...base, authorize: async ({ owner }, { caller }) => owner === caller.id }),
    typed: mutation({ ...base, input: z.object({ n: z.int(), at: z.array(z.iso.datetime()) }) }),
  },
})

async function setUp() {
  const database = await freshDatabase()
  const options = { app, database, redis: testRedisUrl(), namespace: freshNamespace() }
  await migrate(options)
  const sql = postgres(database)
  const clients = [connect(options), connect(options), connect(options)]
  const gateway = new Gateway(options)
  onTestFinished(() => Promise.all([sql.end(), gateway.close(), ...clients.map((c) => c.close())]))
  return {
    sql,
    clients,
    gateway,
    inturn: clients[0],
    inLine: async () =>
      (await sql`select job_id from inturn.line order by seq`).map((r) => r.job_id),
    closeWindows: () => sql`update inturn.dedupe_windows set closes_at = now()`,
  }
}

test('ids and fingerprints keep their stored form', () => {
  expect(deriveId('job', 'ann', 'withdraw', 'click-1')).toBe('5400da6c-5da2-8b42-8e93-6af186cdd18e')
  expect(fingerprintOf('{"b": [1.0, "é"], "a": null}')).toBe(
    '-PF_qrlcAkiR0XP6Q0QrDlIAdzah82cVrHIasi3u78U',
  )
})

test('an idempotency key names one job for each caller and mutation', async () => {
  const { inturn, inLine } = await setUp()
  const idempotencyKey = 'once'
  const first = await inturn.submit('plain', { a: 1, b: 2 }, { idempotencyKey })
  expect(await inturn.submit('plain', { b: 2, a: 1 }, { idempotencyKey })).toMatchObject({
    id: first.id,
    duplicate: true,
  })
  await expect(inturn.submit('plain', { a: 2 }, { idempotencyKey })).rejects.toMatchObject({
    status: 422,
  })
  await inturn.submit('plain', { a: 2 }, { idempotencyKey, caller: { id: 'bo' } })
  await inturn.submit('clicked', { a: 2 }, { idempotencyKey })
  expect(await inLine()).toHaveLength(3)
})

test('processes that send the same jobs in opposite orders record each once', async () => {
  const { clients, inLine, sql } = await setUp()
  const numbers = Array.from({ length: 400 }, (_, n) => n)
  const tickets = await Promise.all(
    clients.flatMap((inturn, which) =>
      (which % 2 ? numbers.toReversed() : numbers).map((n) =>
        inturn.submit(
          n % 2 ? 'plain' : 'clicked',
          { n },
          { idempotencyKey: `${n} ${n % 4 || which}` },
        ),
      ),
    ),
  )
  const fresh = tickets.filter(({ duplicate }) => !duplicate).map(({ id }) => id)
  expect(fresh).toHaveLength(400)
  expect(new Set(tickets.map(({ id }) => id))).toEqual(new Set(fresh))
  expect((await inLine()).sort()).toEqual(fresh.sort())
  expect(await sql`select from inturn.jobs where status = 'pending'`).toHaveLength(400)
})

test('a key that was sent inside a window names the first job after the window has closed', async () => {
  const { inturn, inLine, closeWindows } = await setUp()
  const click = (idempotencyKey, n = 1) => inturn.submit('clicked', { n }, { idempotencyKey })
  const first = await click('a')
  expect([(await click('b')).id, (await click(undefined)).id]).toEqual([first.id, first.id])
  await closeWindows()
  expect([(await click('a')).id, (await click('b')).id]).toEqual([first.id, first.id])
  await expect(click('b', 2)).rejects.toMatchObject({ code: 'idempotency_key_reused' })

  // Neither the repeats nor the refused submit opened a window.
  const later = [await click('c'), await click('d', 2)]
  expect(await inLine()).toEqual([first.id, ...later.map(({ id }) => id)])
})

test("dedupeBy replaces the caller's key, and a missing value is refused", async () => {
  const { inturn, inLine } = await setUp()
  const first = await inturn.submit('hook', { event: 7 }, { idempotencyKey: 'a' })
  expect((await inturn.submit('hook', { event: 7 }, { idempotencyKey: 'b' })).id).toBe(first.id)
  const second = await inturn.submit('hook', { event: 8 }, { idempotencyKey: 'a' })
  await expect(inturn.submit('hook', {})).rejects.toMatchObject({ status: 400 })
  expect(await inLine()).toEqual([first.id, second.id])
})

test('a batch joins the line in array order', async () => {
  const { gateway, inLine } = await setUp()
  const batch = Array.from({ length: 1_000 }, (_, n) => ({
    mutation: n % 2 ? 'plain' : 'clicked',
    input: { n },
  }))
  const answers = await gateway.submitAll(batch, { caller: anonymous, trusted: false })
  expect(await inLine()).toEqual(answers.map(({ job }) => job.id))
})

test('a submit that is blocked, or that Postgres refuses, neither stalls nor fails the others in its batch', async () => {
  const { inturn, sql } = await setUp()
  await sql`alter table inturn.line add check (key <> 'bad')`
  await using otherSession = await sql.reserve()
  await otherSession`begin`
  await otherSession`insert into inturn.jobs (id, seq, mutation, keys, fingerprint, caller, caller_id)
    values (${deriveId('job', '', 'plain', 'held')}, 0, '', '{}', '', '{}', '')`

  const blocked = inturn.submit('plain', {}, { idempotencyKey: 'held' })
  const bad = inturn.submit('plain', { key: 'bad' }).catch((error) => error)
  await Promise.all(Array.from({ length: 20 }, (_, n) => inturn.submit('plain', { n })))
  await otherSession`rollback`
  expect(await blocked).toMatchObject({ duplicate: false })
  expect(await bad).toMatchObject({ code: '23514' })
})

const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth))

test('input at the limits is accepted', async () => {
  const { inturn, inLine } = await setUp()
  await inturn.submit('plain', nested(64))
  await inturn.submit('plain', 'x'.repeat(256 * 1024 - 2), { idempotencyKey: 'k'.repeat(255) })
  await inturn.submit('plain', { key: Array.from({ length: 128 }, (_, n) => `${n}`.padEnd(512)) })
  await inturn.submit('plain', { key: ['NULL', 'NULL', '"{a,b}\\'] })
  await inturn.submit('typed', { n: 1, at: [new Date()] })
  expect(await inLine()).toHaveLength(2 + 128 + 2 + 1)
})

test('bad input names its cause and records nothing', async () => {
  const { inturn, sql } = await setUp()
  for (const [name, input, code, cause] of [
    ['toString', {}, 'unknown_mutation', 'toString'],
    ['typed', { n: 1.5, at: ['soon'] }, 'invalid_input', /^n: .*; at\[0\]: /],
    ['plain', { a: [{ b: 'x\0' }] }, 'invalid_input', /a\[0\]\.b: .*NUL/],
    ['plain', { '\ud800': 1 }, 'invalid_input', 'surrogate'],
    ['plain', { n: Number.NaN }, 'invalid_input', 'n: is NaN'],
    ['plain', nested(65), 'invalid_input', '64 levels'],
    ['plain', 'é'.repeat(128 * 1024), 'too_large', '262144'],
    ['plain', { key: 'é'.repeat(257) }, 'invalid_key', '512'],
    ['plain', { key: [] }, 'invalid_key', '1 to 128'],
    ['plain', { key: Array.from({ length: 129 }, (_, n) => `${n}`) }, 'invalid_key', '128'],
    ['own', { owner: 'bo' }, 'forbidden', 'own'],
  ]) {
    await expect(inturn.submit(name, input)).rejects.toMatchObject({
      code,
      message: expect.stringMatching(cause),
    })
  }
  expect(await sql`select from inturn.jobs`).toHaveLength(0)
})

test('a wait ends with its signal or with close, and a ticket must name a job of its mutation', async () => {
  const { inturn } = await setUp()
  const { id } = await inturn.submit('own', { owner: 'bo' }, { caller: { id: 'bo' } })
  await expect(inturn.ticket('plain', id).outcome()).rejects.toMatchObject({ status: 404 })
  await expect(inturn.ticket('own', 'nonsense').outcome()).rejects.toMatchObject({ status: 404 })
  const signal = AbortSignal.timeout(20)
  const open = inturn
    .ticket('own', id)
    .outcome()
    .catch((error) => error)
  await expect(inturn.ticket('own', id).outcome({ signal })).rejects.toThrow('timeout')
  await inturn.close()
  expect(await open).toMatchObject({ code: 'unavailable' })
})

test('the error for an invalid definition names the option', () => {
  expect(() => mutation({ ...base, dedupeWindow: 1 })).toThrow('dedupeWindow"')
  expect(() => mutation({ ...base, maxAttempts: 0 })).toThrow('maxAttempts: ')
  expect(() => mutation({ ...base, input: {} })).toThrow('Standard Schema')
  expect(() => defineApp({ mutations: { 'a/b': mutation(base) } })).toThrow('a name is a letter')
  expect(() => defineApp({ mutations: { base } })).toThrow('what mutation() returns')
  expect(() => connect({ app, redis: testRedisUrl() })).toThrow('database: ')
})

test('migration folders are relative to the module that defines the app', () => {
  expect(defineApp({ mutations: {}, migrations: './drizzle' }).migrations).toEqual([
    `${import.meta.dirname}/drizzle`,
  ])
})

test('a failure to reach a file or another service is not reported as a database outage', async () => {
  const { gateway } = await setUp()
  const missing = await readFile(join(await freshFolder(), 'key.pem')).catch((error) => error)
  expect(gateway.toProblem(missing)).toBe(missing)
})
