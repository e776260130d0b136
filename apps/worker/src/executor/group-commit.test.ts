import { reject } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { expect, test } from 'vitest'
import { latch, on as plain, rig, write } from '../rig.fixture.ts'

const on = (run, options) => plain(run, { groupCommit: true, ...options })
const key = 'k'
const note = on(({ text }, { tx }) => write(tx, text).then(() => text))
const texts = (count) => Array.from({ length: count }, (_, n) => `n${n}`)

test('a backlog shares transactions of at most 60 jobs, and each job keeps its own outcome', async () => {
  const { work, queue, notes, commits, db } = await rig({
    mixed: on(
      async ({ text, n }, { tx }) => {
        await write(tx, text)
        if (n % 10 === 3) return reject('third')
        if (n % 10 === 7) await write(tx, text)
      },
      { maxAttempts: 1 },
    ),
  })
  const outcomes = await queue(...texts(200).map((text, n) => ['mixed', { key, text, n }]))
  await work()
  expect((await outcomes()).map(({ status }) => status)).toEqual(
    texts(200).map((_, n) => ({ 3: 'rejected', 7: 'failed' })[n % 10] ?? 'committed'),
  )
  expect(await notes()).toEqual(texts(200).filter((_, n) => n % 10 !== 3 && n % 10 !== 7))
  expect(await commits()).toBeLessThan(80)
  expect(await db`select from notes group by xact::text having count(*) > 48`).toHaveLength(0)
  expect(await db`select from inturn.line`).toHaveLength(0)
})

test('jobs with several keys share transactions too', async () => {
  const { work, queue, notes, commits } = await rig({ note })
  const outcomes = await queue(
    ...texts(100).map((text) => ['note', { key: [`payer:${text}`, 'merchant'], text }]),
  )
  await work()
  await outcomes()
  expect(await notes()).toEqual(texts(100))
  expect(await commits()).toBeLessThan(50)
})

test('by default each job has a transaction of its own', async () => {
  const { work, queue, commits } = await rig({
    solo: plain(({ text }, { tx }) => write(tx, text).then(() => {})),
  })
  const outcomes = await queue(...texts(40).map((text, n) => ['solo', { key: `k${n % 4}`, text }]))
  await work()
  await outcomes()
  expect(await commits()).toBe(40)
})

test('jobs of different keys share transactions, and run in them one after another', async () => {
  const { inturn, work, notes, commits, db } = await rig({
    twice: on(async ({ text }, { tx }) => {
      await write(tx, `${text} began`)
      await write(tx, `${text} ended`)
    }),
  })
  await work({ concurrency: 2 })
  await inturn.call('twice', { key, text: 'first' })
  await Promise.all(texts(300).map((text) => inturn.call('twice', { key: text, text })))
  expect(await notes()).toHaveLength(602)
  expect(await commits()).toBeLessThan(150)
  const interleaved = await db`
    select from (select text, lead(text) over (partition by xact::text order by n) as next from notes) note
    where text like '% began' and next <> replace(text, 'began', 'ended')`
  expect(interleaved).toHaveLength(0)
})

test('a job that fails only because it shares a transaction runs again by itself, at no cost', async () => {
  const { work, queue, db } = await rig({
    stamp: on((_, { tx }) => tx.execute(sql`insert into stamps values (1)`).then(() => {}), {
      maxAttempts: 1,
    }),
  })
  await db`create table stamps (id int, at timestamptz default now(), primary key (id, at))`
  const outcomes = await queue(...texts(10).map(() => ['stamp', { key }]))
  await work()
  expect(await outcomes()).toMatchObject(
    texts(10).map(() => ({ status: 'committed', attempts: 1 })),
  )
})

test('a job that hangs in a shared transaction lets the other keys go', async () => {
  const slow = latch()
  const { inturn, work } = await rig({
    maybeSlow: on(({ key }) => (key === 'n0' ? slow.opened : null)),
  })
  await work()
  await inturn.call('maybeSlow', { key })
  const [hanging, ...others] = await Promise.all(
    texts(20).map((key) => inturn.submit('maybeSlow', { key })),
  )
  for (const ticket of others) expect(await ticket.outcome()).toMatchObject({ attempts: 1 })
  slow.open()
  expect(await hanging.outcome()).toMatchObject({ status: 'committed', attempts: 1 })
})

test('when a deferred check fails the commit, only the job that broke it pays', async () => {
  const seat = ({ seat }, { tx }) =>
    tx.execute(sql`insert into seats values (${seat})`).then(() => {})
  const { work, queue, db } = await rig({
    seat: on(seat, { refusals: { one_seat: 'taken' } }),
    unnamed: on(seat, { maxAttempts: 2 }),
  })
  await db`create table seats (n int constraint one_seat unique deferrable initially deferred)`
  const outcomes = await queue(
    ...[1, 2, 3, 2, 4].map((seat) => ['seat', { key, seat }]),
    ['unnamed', { key, seat: 1 }],
    ['seat', { key, seat: 5 }],
  )
  await work()
  expect((await outcomes()).map(({ error, attempts }) => [error?.code, attempts])).toEqual([
    [undefined, 1],
    [undefined, 1],
    [undefined, 1],
    ['taken', 1],
    [undefined, 1],
    ['handler_error', 2],
    [undefined, 1],
  ])
  expect((await db`select n from seats order by n`).map(({ n }) => n)).toEqual([1, 2, 3, 4, 5])
})

test('a job does not wait for a slow one behind it, which spends no attempt on giving way', async () => {
  const slow = latch()
  const { work, queue, notes } = await rig({
    maybeSlow: on(async ({ text }, { tx }) => {
      await write(tx, text)
      if (text === 'slow') await slow.opened
    }),
  })
  const early = await queue(...texts(5).map((text) => ['maybeSlow', { key, text }]))
  const late = await queue(['maybeSlow', { key, text: 'slow' }])
  await work()
  await early()
  expect(await notes()).toEqual(texts(5))
  slow.open()
  expect(await late()).toMatchObject([{ status: 'committed', attempts: 1 }])
  expect(await notes()).toEqual([...texts(5), 'slow'])
})

test('a job with two keys waits for the earlier jobs of both, and holds back the later ones', async () => {
  const [blocked, began] = [latch(), latch()]
  const { work, queue, notes, inturn } = await rig({
    note,
    block: on(async (_, { tx }) => {
      began.open()
      await blocked.opened
      await write(tx, 'b')
    }),
  })
  const outcomes = await queue(
    ['block', { key: 'b' }],
    ['note', { key: ['a', 'b'], text: 'ab' }],
    ['note', { key: 'a', text: 'a' }],
  )
  await work()
  await began.opened
  await inturn.call('note', { key: 'c', text: 'c' })
  blocked.open()
  await outcomes()
  expect(await notes()).toEqual(['c', 'b', 'ab', 'a'])
})

test('a job with two keys waits for an earlier one that is backing off, and so holds no lease', async () => {
  const { work, queue, notes } = await rig({
    note,
    flaky: on(
      async (_, { tx, job }) => {
        if (job.attempt === 1) throw new Error('once')
        await write(tx, 'b')
      },
      { backoffMs: 700 },
    ),
  })
  const outcomes = await queue(['flaky', { key: 'b' }], ['note', { key: ['a', 'b'], text: 'ab' }])
  await work()
  await outcomes()
  expect(await notes()).toEqual(['b', 'ab'])
})

test('the tx of a job that has ended takes no query, though its transaction is still open', async () => {
  let earlierTx: unknown
  const { work, queue, notes } = await rig({
    leaky: on(async ({ text }, { tx }) => {
      if (earlierTx) await write(earlierTx, `late ${text}`).catch(() => {})
      earlierTx = tx
      await write(tx, text)
    }),
  })
  const outcomes = await queue(...texts(20).map((text) => ['leaky', { key, text }]))
  await work()
  await outcomes()
  expect(await notes()).toEqual(texts(20))
})
