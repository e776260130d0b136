import { anonymous, Gateway, processDeadlines } from '@inturn/core'
import { expect, onTestFinished, test, vi } from 'vitest'
import { latch, on, rig, write } from '../rig.fixture.ts'

const hourMs = 3_600_000
const note = on(async ({ text }, { tx }) => void (await write(tx, text)))

function gatewayFor(options) {
  const gateway = new Gateway(options)
  onTestFinished(() => gateway.close())
  return gateway
}

test('a delayed job holds nothing up, and joins the end of its line when it is due', async () => {
  const { inturn, work, notes, db } = await rig({ note })
  const submit = (text, delayMs?) => inturn.submit('note', { key: 'a', text }, { delayMs })
  await submit('next year', 365 * 24 * hourMs)
  const tickets = [await submit('later', 700), await submit('sooner', 1), await submit('now', 0)]
  await work()
  const [later] = await Promise.all(tickets.map((ticket) => ticket.outcome()))
  expect(Date.parse(later.finishedAt) - Date.parse(later.acceptedAt)).toBeGreaterThanOrEqual(700)
  expect(await notes()).toEqual(['now', 'sooner', 'later'])
  expect(await db`select from inturn.line`).toHaveLength(0)
})

test('timers on many workers line up each job once, in due order and then in the order sent', async () => {
  const { options, db } = await rig({ note })
  const gateways = [1, 2, 3].map(() => gatewayFor(options))
  const delayOf = (n) => hourMs * (2 - (n % 2))
  const numbers = Array.from({ length: 1_600 }, (_, n) => n)
  await gateways[0].submitAll(
    numbers.map((n) => ({ mutation: 'note', input: { key: ['a', 'b'], n }, delayMs: delayOf(n) })),
    { caller: anonymous, trusted: true },
  )
  await db`update inturn.jobs set due_at = due_at - interval '1 day'`
  await Promise.all(
    gateways.map(async ({ stores }) => {
      while (await processDeadlines(stores));
    }),
  )
  const line = await db`
    select (input->>'n')::int as n from inturn.line join inturn.jobs on id = job_id
    where key = 'b' and line.seq = jobs.seq order by line.seq`
  expect(line.map(({ n }) => n)).toEqual(numbers.toSorted((a, b) => delayOf(a) - delayOf(b)))
})

test('a job that does not start in time expires, and one that has started does not', async () => {
  const [started, gate] = [latch(), latch()]
  const slow = on(async () => {
    started.open()
    await gate.opened
  })
  const { inturn, work, notes } = await rig({ note, slow })
  await work()
  const running = await inturn.submit('slow', { key: 'a' }, { expiresInMs: 600 })
  await started.opened
  const stuck = await inturn.submit('note', { key: ['a', 'b'], text: 'x' }, { expiresInMs: 700 })
  const behind = await inturn.submit('note', { key: 'b', text: 'behind' })
  const expired = await stuck.outcome()
  expect(expired).toMatchObject({ status: 'expired', attempts: 0 })
  expect(Object.keys(expired)).not.toContain('error')
  expect(await behind.outcome()).toMatchObject({ status: 'committed' })
  gate.open()
  expect(await running.outcome()).toMatchObject({ status: 'committed' })
  expect(await notes()).toEqual(['behind'])
})

test('expiry counts from when a job is due, and spares a job that is being retried', async () => {
  const flaky = on(
    (_, { job }) => {
      if (job.attempt === 1) throw new Error('Not yet.')
    },
    { backoffMs: 1_500 },
  )
  const { inturn, work } = await rig({ note, flaky })
  await work()
  const jobs = await Promise.all([
    inturn.call('note', { key: 'a', text: 'x' }, { delayMs: 1_200, expiresInMs: 1_100 }),
    inturn.call('flaky', { key: 'b' }, { expiresInMs: 700 }),
  ])
  expect(jobs).toMatchObject([{ status: 'committed' }, { status: 'committed', attempts: 2 }])
})

test('a delayed job opens a window like any other, and a repeat keeps the first timing', async () => {
  const { inturn, db, options } = await rig({ click: on(() => {}, { dedupeWindowMs: hourMs }) })
  const click = (timing) => inturn.submit('click', { key: 'a' }, timing)
  const first = await click({ delayMs: hourMs, idempotencyKey: 'one' })
  for (const timing of [{}, { delayMs: 1 }, { idempotencyKey: 'one' }, { idempotencyKey: 'two' }]) {
    expect(await click(timing)).toMatchObject({ id: first.id, duplicate: true })
  }
  // Its window passes to another job, and it stays a job of its own.
  await db`update inturn.dedupe_windows set closes_at = now()`
  const second = await click({ expiresInMs: 1 })
  expect(await click({ idempotencyKey: 'one' })).toMatchObject({ id: first.id })
  const { stores } = gatewayFor(options)
  await vi.waitUntil(async () => {
    await processDeadlines(stores)
    return (await db`select from inturn.line`).length === 0
  })
  expect(await second.outcome()).toMatchObject({ status: 'expired' })
  expect(await db`select id from inturn.jobs where due_at is not null`).toEqual([{ id: first.id }])
  expect(await click({})).toMatchObject({ duplicate: false })
})
