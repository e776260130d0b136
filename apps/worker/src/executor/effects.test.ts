import { once } from 'node:events'
import { effect, Operator, reject } from '@inturn/core'
import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { expect, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const outside = (run, options = {}) =>
  effect({ input: z.any(), key: ({ key }) => key, backoffMs: 1, run, ...options })
const keyless = (run, options = {}) => outside(run, { key: undefined, ...options })
const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))

test('an effect runs in line, with its start committed and no transaction open', async () => {
  const [running, finish] = [latch(), latch()]
  const call = outside(async (_, context) => {
    running.open(Object.keys(context).sort())
    await finish.opened
    context.emit('called', 1)
    return 'receipt'
  })
  const { work, queue, db, notes } = await rig({ call, note })
  const outcomes = await queue(
    ['note', { key: 'k', text: 'before' }],
    ['call', { key: 'k' }],
    ['note', { key: 'k', text: 'after' }],
  )
  await work()
  expect(await running.opened).toEqual([
    'emit',
    'job',
    'schedule',
    'signal',
    'submit',
    'unschedule',
  ])
  expect(await notes()).toEqual(['before'])
  expect(await db`select began, started from inturn.jobs where mutation = 'call'`).toEqual([
    { began: true, started: true },
  ])
  const open = await db`
    select from pg_stat_activity
    where datname = current_database() and state = 'idle in transaction'`
  expect(open).toHaveLength(0)

  finish.open()
  expect((await outcomes())[1]).toMatchObject({ status: 'committed', result: 'receipt' })
  expect(await notes()).toEqual(['before', 'after'])
  expect(await db`select key, type from inturn.events`).toEqual([{ key: 'k', type: 'called' }])
})

test('an effect is refused, retried and timed out as any job is', async () => {
  const reasons = []
  const { inturn, work } = await rig({
    refuses: outside(() => reject('declined', { by: 'bank' })),
    forgets: outside(() => void reject('declined')),
    flaky: outside((_, { job }) => (job.attempt < 3 ? Promise.reject(new Error('503')) : job.id)),
    hangs: outside(
      (_, { signal }) => once(signal, 'abort').then(() => reasons.push(signal.reason.name)),
      { timeoutMs: 20, maxAttempts: 2 },
    ),
    emits: keyless((_, { emit }) => emit('unseen'), { maxAttempts: 1 }),
  })
  await work()
  const names = ['refuses', 'forgets', 'flaky', 'hangs', 'emits']
  const jobs = await Promise.all(names.map((key) => inturn.call(key, { key })))
  expect(jobs).toMatchObject([
    { status: 'rejected', attempts: 1, error: { code: 'declined', detail: { by: 'bank' } } },
    { status: 'failed', error: { code: 'refusal_not_returned' } },
    { status: 'committed', attempts: 3, result: jobs[2].id },
    { status: 'failed', attempts: 2, error: { code: 'timeout' } },
    { status: 'failed', error: { code: 'handler_error' } },
  ])
  expect(reasons).toEqual(['TimeoutError', 'TimeoutError'])
})

test('keyless effects run side by side, and a backlog of them holds up no other job', async () => {
  const finish = latch()
  let running = 0
  const mail = keyless(async () => {
    running++
    await finish.opened
  })
  const { inturn, work, queue } = await rig({ mail, note })
  const outcomes = await queue(...Array(12).fill(['mail', {}]))
  await work({ concurrency: 3 })
  await vi.waitFor(() => expect(running).toBe(2), 5_000)
  // A backlog makes this key busy, and so sends it to the busy lane.
  for (const round of ['a', 'b']) {
    const texts = Array.from({ length: 10 }, (_, n) => round + n)
    await Promise.all(texts.map((text) => inturn.call('note', { key: 'hot', text })))
  }
  expect(running).toBe(2)
  finish.open()
  for (const { keys } of await outcomes()) expect(keys).toEqual([expect.stringMatching(/^effect:/)])
  expect(running).toBe(12)
})

test('a keyless effect leaves no row once the retention has passed', async () => {
  const { inturn, work, db } = await rig({ mail: keyless(() => {}) })
  await work({ retentionMs: 1_000 })
  const { keys } = await inturn.call('mail', {})
  const rows = () => db`select key from inturn.keys union all select keys[1] from inturn.jobs`
  expect(await rows()).toEqual([{ key: keys[0] }, { key: keys[0] }])
  await vi.waitFor(async () => expect(await rows()).toEqual([]), { timeout: 15_000, interval: 100 })
})

test('a shutdown signals an effect, which runs again at no cost and is stored once', async () => {
  const running = latch()
  let runs = 0
  const call = outside(async (_, { signal, submit }) => {
    const run = ++runs
    submit(note, { key: 'k', text: `run ${run}` })
    running.open()
    if (run === 1) await once(signal, 'abort')
    return run
  })
  const { inturn, work, db, notes } = await rig({ call, note })
  const first = await work()
  const ticket = await inturn.submit('call', { key: 'k' })
  await running.opened
  await first.close()
  expect(await db`select began, started, suspicion from inturn.jobs`).toEqual([
    { began: true, started: false, suspicion: 0 },
  ])
  await work()
  expect(await ticket.outcome()).toMatchObject({ result: 2, attempts: 1 })
  await inturn.call('note', { key: 'k', text: 'last' })
  expect(await notes()).toEqual(['run 2', 'last'])
})

test('a run whose fence has been overtaken stores nothing', async () => {
  let runs = 0
  const call = outside(async (_, { emit }) => {
    const run = ++runs
    emit('ran', run)
    if (run === 1) await db`update inturn.keys set fence = fence + 1000`
    return run
  })
  const { inturn, work, db } = await rig({ call })
  await work()
  expect(await inturn.call('call', { key: 'k' })).toMatchObject({ result: 2, attempts: 1 })
  expect(await db`select data from inturn.events`).toEqual([{ data: 2 }])
})

test('a cancel wins before an effect begins, and is too late from then on', async () => {
  const [running, finish] = [latch(), latch()]
  const ran = []
  const call = outside(async ({ n }) => {
    ran.push(n)
    running.open()
    await finish.opened
  })
  const { inturn, work } = await rig({ call })
  const tickets = []
  for (const n of [0, 1, 2]) tickets.push(await inturn.submit('call', { key: 'k', n }))
  await work()
  await running.opened
  await expect(tickets[0].cancel()).rejects.toMatchObject({ code: 'too_late' })
  await tickets[1].cancel()
  finish.open()
  await tickets[2].outcome()
  expect(ran).toEqual([0, 2])
})

test('an effect that is cancelled while a worker begins it never runs', async () => {
  const ran = []
  const { inturn, work, db, logs } = await rig({ call: outside(({ n }) => void ran.push(n)) })
  const { id } = await inturn.submit('call', { key: 'k', n: 0 })
  await db.begin(async (tx) => {
    await tx`update inturn.jobs set status = 'cancelled', finished_at = now() where id = ${id}`
    await tx`delete from inturn.line`
    await work()
    await vi.waitFor(async () => {
      const blocked = await db`
        select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
      expect(blocked).toHaveLength(1)
    }, 5_000)
  })
  await inturn.call('call', { key: 'k', n: 1 })
  expect(ran).toEqual([1])
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test.each([
  ['groupCommit', { groupCommit: false }, /"groupCommit"/],
  ['refusals', { refusals: {} }, /"refusals"/],
  ['events', { events: { sent: z.null() } }, /events needs a key/],
])('a keyless effect refuses the option %s', (_, options, message) => {
  expect(() => keyless(() => {}, options)).toThrow(message)
})

test('an effect that always blocks its worker past the lease fails, and is not run for ever', async () => {
  const blocks = outside(async (_, { signal }) => {
    blockEventLoop(550)
    await once(signal, 'abort')
  })
  const { inturn, work } = await rig({ blocks })
  await work({ leaseMs: 500 })
  expect(await inturn.call('blocks', { key: 'k' })).toMatchObject({
    status: 'failed',
    error: { code: 'crashed' },
  })
})

test("an operator's retries of an effect show the other side the first job's id", async () => {
  const seen = []
  const charge = outside(
    (_, { job }) => {
      if (seen.push(job.id) < 3) throw new Error('The reply was lost.')
    },
    { maxAttempts: 1 },
  )
  const { inturn, work, options } = await rig({ charge })
  await work()
  await using operator = new Operator(options)
  const first = await inturn.call('charge', { key: 'k' })
  let last = first
  while (last.status === 'failed') {
    last = await inturn.ticket('charge', (await operator.retry(last.id)).job.id).outcome()
  }
  expect(last.id).not.toBe(first.id)
  expect(seen).toEqual([first.id, first.id, first.id])
})
