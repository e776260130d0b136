import { setTimeout as sleep } from 'node:timers/promises'
import { defineApp, mutation, reject } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { bigint, jsonb, pgTable, timestamp } from 'drizzle-orm/pg-core'
import { expect, test } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const key = 'k'
const note = on(({ text }, { tx }) => write(tx, text).then(() => text))

test('a result travels as JSON, and nothing as null', async () => {
  const { inturn, work } = await rig({
    rich: on(() => ({ big: 2n ** 64n, at: new Date(0), odd: 'a\0\ud800', none: undefined })),
    silent: on(() => {}),
    zero: on(() => 0),
  })
  await work()
  expect(await inturn.call('rich', { key })).toEqual({
    id: expect.any(String),
    mutation: 'rich',
    keys: [key],
    status: 'committed',
    attempts: 1,
    result: { big: '18446744073709551616', at: '1970-01-01T00:00:00.000Z', odd: 'a\0\ud800' },
    acceptedAt: expect.any(String),
    finishedAt: expect.any(String),
  })
  expect(await inturn.call('silent', { key })).toHaveProperty('result', null)
  expect(await inturn.call('zero', { key })).toHaveProperty('result', 0)
})

test('a refusal, returned or thrown, undoes the writes and is not retried', async () => {
  const { inturn, work, notes } = await rig({
    refuse: on(async ({ thrown }, { tx }) => {
      await write(tx, 'undone')
      if (thrown) throw reject('no', { why: 1n })
      return reject('no', { why: 1n })
    }),
  })
  await work()
  for (const thrown of [false, true]) {
    expect(await inturn.call('refuse', { key, thrown })).toMatchObject({
      status: 'rejected',
      attempts: 1,
      error: { code: 'no', detail: { why: '1' } },
    })
  }
  expect(await notes()).toEqual([])
})

test('a refusal that is not returned fails its own job, and no job that runs beside it', async () => {
  const [made, innocentBegan] = [latch(), latch()]
  const { work, queue, notes } = await rig({
    forgetful: on(async (_, { tx }) => {
      await innocentBegan.opened
      reject('insufficient_funds')
      made.open()
      await write(tx, 'overdraft')
    }),
    innocent: on(async (_, { tx }) => {
      innocentBegan.open()
      await made.opened
      await write(tx, 'fine')
    }),
  })
  const outcomes = await queue(['forgetful', { key: 'a' }], ['innocent', { key: 'b' }])
  await work()
  expect(await outcomes()).toMatchObject([
    { status: 'failed', attempts: 1, error: { code: 'refusal_not_returned' } },
    { status: 'committed' },
  ])
  expect(await notes()).toEqual(['fine'])
})

test('a throw is retried with a doubling wait, and its stack is kept for operators only', async () => {
  const attempts = []
  const { inturn, work, db, logs, notes } = await rig({
    broken: on(
      async (_, { tx, job }) => {
        attempts.push(job.attempt)
        await write(tx, 'undone')
        throw Object.assign(new Error('secret \0 \ud800'), { code: 'ECONNRESET' })
      },
      { maxAttempts: 4, backoffMs: 10 },
    ),
  })
  await work()
  const job = await inturn.call('broken', { key })
  expect(job).toMatchObject({ status: 'failed', attempts: 4, error: { code: 'handler_error' } })
  expect(attempts).toEqual([1, 2, 3, 4])
  expect(logs.flatMap(({ retryInMs }) => retryInMs ?? [])).toEqual([10, 20, 40])
  expect(Date.parse(job.finishedAt) - Date.parse(job.acceptedAt)).toBeGreaterThanOrEqual(70)
  expect(JSON.stringify([job, logs])).not.toContain('secret')
  expect((await db`select failure from inturn.jobs`)[0].failure).toMatch(/secret.*\n\s+at /)
  expect(await notes()).toEqual([])
})

test.each([
  ['a cycle', () => ((loop) => Object.assign(loop, { loop }))({})],
  ['NaN', () => ({ balance: Number.NaN })],
  ['a Map', () => new Map([[1, 2]])],
  ['too much text', () => 'x'.repeat(256 * 1024)],
  ['a refusal with too much text', () => reject('no', 'x'.repeat(256 * 1024))],
])('an outcome with %s fails the job, and the key moves on', async (_, make) => {
  const { work, queue, notes } = await rig({
    note,
    odd: on((_, { tx }) => write(tx, 'undone').then(make)),
  })
  const outcomes = await queue(['odd', { key }], ['note', { key, text: 'next' }])
  await work()
  expect((await outcomes())[0]).toMatchObject({ attempts: 1, error: { code: 'invalid_result' } })
  expect(await notes()).toEqual(['next'])
})

test('a named constraint is a refusal, and any other violation a failure', async () => {
  const twice = (_, { tx }) => write(tx, 'same').then(() => write(tx, 'same'))
  const { inturn, work } = await rig({
    named: on(twice, { refusals: { one_note: 'taken' } }),
    unnamed: on(twice, { maxAttempts: 2 }),
  })
  await work()
  expect(await inturn.call('named', { key })).toMatchObject({
    status: 'rejected',
    error: { code: 'taken' },
  })
  const failed = await inturn.call('unnamed', { key })
  expect([failed.attempts, failed.error]).toEqual([2, { code: 'handler_error' }])
})

test('a query error that the handler swallows fails the job, unless a nested transaction undid it', async () => {
  const { inturn, work, notes } = await rig({
    swallow: on((_, { tx }) => write(tx, 'a').then(() => write(tx, 'a').catch(() => 'fine'))),
    nest: on(async (_, { tx }) => {
      await write(tx, 'outer')
      await tx.transaction((inner) => write(inner, 'outer')).catch(() => {})
      await tx.transaction((inner) => write(inner, 'inner'))
    }),
  })
  await work()
  expect(await inturn.call('swallow', { key })).toMatchObject({ status: 'failed' })
  expect(await inturn.call('nest', { key })).toMatchObject({ status: 'committed' })
  expect(await notes()).toEqual(['outer', 'inner'])
})

test.each(['commit', ' /* why */ END', '/** */ commit', 'select 1; commit', 'rollback'])(
  'a handler cannot end its transaction with "%s"',
  async (statement) => {
    const { inturn, work, notes } = await rig({
      rogue: on((_, { tx }) => write(tx, 'early').then(() => tx.execute(sql.raw(statement)))),
    })
    await work()
    expect(await inturn.call('rogue', { key })).toMatchObject({ status: 'failed' })
    expect(await notes()).toEqual([])
  },
)

test('a handler that returns while its query runs commits nothing', async () => {
  const { inturn, work, notes } = await rig({
    hasty: on((_, { tx }) => void write(tx, 'half').execute(), { maxAttempts: 1 }),
  })
  await work()
  expect(await inturn.call('hasty', { key })).toMatchObject({ status: 'failed' })
  expect(await notes()).toEqual([])
})

test('a handler that timed out is signalled, and its late write misses the next job', async () => {
  const [nextBegan, wroteLate] = [latch(), latch()]
  let reason: unknown
  const { work, queue, notes } = await rig({
    sleeper: on(
      async (_, { tx, signal }) => {
        await write(tx, 'early')
        await nextBegan.opened
        reason = signal.reason
        await write(tx, 'late').catch(wroteLate.open)
      },
      { timeoutMs: 100, maxAttempts: 1 },
    ),
    next: on(async (_, { tx }) => {
      nextBegan.open()
      await wroteLate.opened
      await write(tx, 'next')
    }),
  })
  const outcomes = await queue(['sleeper', { key }], ['next', { key }])
  await work()
  expect(await outcomes()).toMatchObject([{ error: { code: 'timeout' } }, { status: 'committed' }])
  expect(reason).toHaveProperty('name', 'TimeoutError')
  expect(await notes()).toEqual(['next'])
})

test.each([
  ['is cancelled', 'select pg_sleep(600)'],
  [
    'shrugs off cancelling is ended with its backend',
    'do $$ begin loop begin perform pg_sleep(600); exception when query_canceled then end; end loop; end $$',
  ],
])('on a timeout, a query that %s', async (_, query) => {
  const { work, queue, notes, db } = await rig({
    note,
    stuck: on((_, { tx }) => write(tx, 'undone').then(() => tx.execute(sql.raw(query))), {
      timeoutMs: 300,
      maxAttempts: 1,
    }),
  })
  const outcomes = await queue(['stuck', { key }], ['note', { key, text: 'next' }])
  await work()
  expect((await outcomes())[0]).toMatchObject({ attempts: 1, error: { code: 'timeout' } })
  expect(await notes()).toEqual(['next'])
  const running = await db`
    select from pg_stat_activity where datname = current_database() and query = ${query}`
  expect(running).toHaveLength(0)
})

test('a worker parses the input again, and leaves a mutation that it does not know', async () => {
  const { work, queue, inturn, db } = await rig({ note, changed: note, added: note })
  const early = await queue(['changed', { key: 'a', text: 'a' }])
  const late = await queue(['added', { key: 'b', text: 'b1' }], ['note', { key: 'b', text: 'b2' }])
  const changed = mutation({ input: z.object({ other: z.int() }), key: () => 'a', run() {} })
  await work({ app: defineApp({ mutations: { note, changed } }) })
  expect(await early()).toMatchObject([{ status: 'failed', error: { code: 'invalid_input' } }])
  await inturn.call('note', { key: 'c', text: 'c' })
  expect(await db`select from inturn.line where key = 'b'`).toHaveLength(2)

  await work()
  expect(await late()).toMatchObject([{ result: 'b1', attempts: 1 }, { result: 'b2' }])
})

test("a handler gets the app's schema and casing, its job, and the usual planner", async () => {
  const wallets = pgTable('wallets', {
    totalCents: bigint({ mode: 'bigint' }),
    openedAt: timestamp({ withTimezone: true }),
    tags: jsonb(),
  })
  const row = { totalCents: 2n ** 60n, openedAt: new Date(5), tags: { a: ['b'] } }
  let seen: unknown
  const { inturn, work, db } = await rig(
    {
      look: on(async (_, { tx, job }) => {
        await tx.insert(wallets).values(row)
        const [{ enable_seqscan }] = await tx.execute(sql`show enable_seqscan`)
        seen = { job, enable_seqscan, row: await tx.query.wallets.findFirst() }
      }),
    },
    { schema: { wallets }, casing: 'snake_case' },
  )
  await db`create table wallets (total_cents bigint, opened_at timestamptz, tags jsonb)`
  await work()
  const caller = { id: 'ann', role: 'clerk' }
  const { id, acceptedAt } = await inturn.call('look', { key }, { caller })
  expect(seen).toEqual({
    row,
    enable_seqscan: 'on',
    job: { id, attempt: 1, caller, acceptedAt: new Date(acceptedAt), dueAt: new Date(acceptedAt) },
  })
})

test("a handler may idle for longer than the server's own limit allows", async () => {
  const { inturn, work, options } = await rig({ idle: on(() => sleep(400)) })
  const connection = { idle_in_transaction_session_timeout: 100 }
  await work({ database: { url: options.database, connection } })
  expect(await inturn.call('idle', { key })).toMatchObject({ status: 'committed' })
})

test('a deferred check that never ends costs the job an attempt, and the key moves on', async () => {
  const stuck = on((_, { tx }) => write(tx, 'stuck'), { timeoutMs: 500, maxAttempts: 1 })
  const { work, queue, db } = await rig({ note, stuck })
  await db.unsafe(`
    create function hang() returns trigger language plpgsql as 'begin perform pg_sleep(600); end';
    create constraint trigger hang after insert on notes initially deferred
      for each row when (new.text = 'stuck') execute function hang()`)
  const outcomes = await queue(['stuck', { key }], ['note', { key, text: 'next' }])
  await work()
  expect(await outcomes()).toMatchObject([{ status: 'failed' }, { status: 'committed' }])
})

test.each([10, 10_000])(
  'a wait gives the job as it is stored, with %i characters of result',
  async (n) => {
    const { inturn, work } = await rig({ text: on(() => 'x'.repeat(n)) })
    await work()
    for (let call = 0; call < 10; call++) {
      const job = await inturn.call('text', { key })
      expect(job).toEqual(await inturn.ticket('text', job.id).outcome())
    }
  },
)

test.each([
  ['has an undefined value', () => sql`select ${sql.param(undefined)}`],
  ['has a value that cannot be sent', () => sql`select ${Object.create(null)}::int`],
  ['is not SQL', () => sql`selec ${1}`],
])('a first query that %s costs its own job an attempt', async (_, query) => {
  const bad = on((_, { tx }) => tx.execute(query()), { maxAttempts: 2 })
  const { work, queue, notes } = await rig({ note, bad })
  const outcomes = await queue(
    ...['a', 'b'].flatMap((text) => [
      ['bad', { key }],
      ['note', { key, text }],
    ]),
  )
  await work()
  expect((await outcomes()).map(({ attempts }) => attempts)).toEqual([2, 1, 2, 1])
  expect(await notes()).toEqual(['a', 'b'])
})
