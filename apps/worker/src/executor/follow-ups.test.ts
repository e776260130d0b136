import { effect, mutation, reject, resource, Stores } from '@inturn/core'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const note = on(async ({ text }, { tx, job }) => {
  await write(tx, text)
  return job.caller.id
})
const counter = resource({
  name: 'counter',
  table: pgTable('counters', { id: integer().primaryKey() }),
})

function submitThenEnd({ text, end }, { submit }) {
  submit(note, { key: 'notes', text: `before ${text}` })
  const id = submit(note, { key: 'notes', text })
  if (end === 'throw') throw new Error('no')
  return end === 'refuse' ? reject('no') : id
}

const parents = {
  plain: on(submitThenEnd, { maxAttempts: 2 }),
  resource: counter.mutation({
    input: z.any(),
    on: () => 1,
    maxAttempts: 1,
    apply: (_, input, context) => submitThenEnd(input, context),
  }),
  effect: effect({ input: z.any(), key: () => 'k', maxAttempts: 1, run: submitThenEnd }),
}

test.each(Object.keys(parents))(
  '%s: follow-ups exist only for the jobs that commit, and keep their order',
  async (kind) => {
    const { inturn, work, queue, db, notes } = await rig({ parent: parents[kind], note })
    await db`create table counters as select 1 as id`
    const ends = ['commit', 'refuse', 'commit', 'throw', 'commit', 'commit']
    const outcomes = await queue(...ends.map((end, n) => ['parent', { key: 'k', text: n, end }]))
    await work()
    const committed = (await outcomes()).filter(({ status }) => status === 'committed')
    await Promise.all(committed.map(({ result }) => inturn.ticket('note', result).outcome()))
    expect(await notes()).toEqual(['0', '2', '4', '5'].flatMap((n) => [`before ${n}`, n]))
    const children =
      await db`select parent_id from inturn.jobs where mutation = 'note' order by seq`
    expect(children.map((row) => row.parent_id)).toEqual(committed.flatMap(({ id }) => [id, id]))
  },
)

test('a follow-up inherits the caller, skips authorize and the window, and copies its input', async () => {
  const guarded = on(({ list }, { job }) => [job.caller, list], {
    internal: true,
    authorize: () => false,
    dedupeWindowMs: 60_000,
  })
  const parent = on((_, { submit }) => {
    const input = { key: 'g', list: [1] }
    const ids = [submit(guarded, input), submit(guarded, input)]
    input.list.push(2)
    return ids
  })
  const { inturn, work } = await rig({ parent, guarded })
  await work()
  const caller = { id: 'ann', role: 'clerk' }
  const { result: ids } = await inturn.call('parent', { key: 'k' }, { caller })
  const jobs = await Promise.all(ids.map((id) => inturn.ticket('guarded', id).outcome()))
  expect(new Set(jobs.map(({ id }) => id)).size).toBe(2)
  for (const { result } of jobs) expect(result).toEqual([caller, [1]])
})

test('a chain of follow-ups is sent its turns, and a delayed one stays out of line', async () => {
  const done = latch()
  const tick = on(({ left }, { submit }) => {
    if (left > 0) return submit(tick, { key: `k${left}`, left: left - 1 })
    done.open(submit(tick, { key: 'later', left: 0 }, { delayMs: 60_000 }))
  })
  const { inturn, work, db, options } = await rig({ tick })
  await work()
  await inturn.submit('tick', { key: 'k', left: 3 })
  const id = await done.opened
  await vi.waitFor(async () => {
    const [job] =
      await db`select due_at > now() + '50 s' as later from inturn.jobs where id = ${id}`
    expect(job).toEqual({ later: true })
  })
  expect(await db`select from inturn.line`).toHaveLength(0)

  const stores = new Stores(options)
  onTestFinished(() => stores.close())
  await vi.waitFor(async () => {
    const turns = await stores.turns.queue.getJobs('completed')
    const submitted = turns.filter(({ name }) => name === 'submitted')
    expect(submitted.map(({ data }) => data.lines[0].key).sort()).toEqual(['k', 'k1', 'k2', 'k3'])
  })
})

test('dedupeBy makes one job of follow-ups, and other input fails only the job that sent it', async () => {
  const once = on(({ text }, { tx }) => write(tx, text).then(() => text), {
    dedupeScope: 'caller',
    dedupeBy: ({ event }) => event,
  })
  const parent = on(({ text }, { submit }) => submit(once, { key: 'o', event: 7, text }), {
    maxAttempts: 1,
  })
  const { inturn, work, queue, db, notes } = await rig({ parent, once })
  const outcomes = await queue(
    ...['a', 'a', 'b', 'a'].map((text) => ['parent', { key: 'k', text }]),
  )
  await work()
  const jobs = await outcomes()
  expect(jobs.map(({ status }) => status)).toEqual([
    'committed',
    'committed',
    'failed',
    'committed',
  ])
  const direct = await inturn.call('once', { key: 'o', event: 7, text: 'a' })
  expect(jobs.map(({ result }) => result)).toEqual([direct.id, direct.id, undefined, direct.id])
  expect(await notes()).toEqual(['a'])
  const [{ failure }] = await db`select failure from inturn.jobs where id = ${jobs[2].id}`
  expect(failure).toContain(`follow-up once has the dedupeBy value of job ${direct.id}`)
})

test('workers that submit the same follow-ups in opposite orders do not deadlock', async () => {
  const once = on(() => {}, { dedupeScope: 'caller', dedupeBy: ({ event }) => event })
  const arrived = [latch(), latch()]
  const parent = on(async ({ side }, { submit, job }) => {
    const events = side ? [0, 1] : [1, 0]
    for (const event of events) submit(once, { key: 'o', event }, { delayMs: 60_000 })
    arrived[side].open()
    await arrived[1 - side].opened
    return job.attempt
  })
  const { inturn, work, db, logs } = await rig({ parent, once })
  // Slow rows, so that each worker has its first before it comes to its second.
  await db.unsafe(`
    create function dawdle() returns trigger language plpgsql as
      'begin perform pg_sleep(0.2); return new; end';
    create trigger dawdle before insert on inturn.jobs
      for each row when (new.mutation = 'once') execute function dawdle()`)
  await work()
  await Promise.all([0, 1].map((side) => inturn.call('parent', { key: `k${side}`, side })))
  expect(await db`select from inturn.jobs where mutation = 'once'`).toHaveLength(2)
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test('a wrong submit fails its job, and says why', async () => {
  const slow = mutation({ input: z.any().refine(async () => true), key: () => 's', run() {} })
  const sound = { key: 'n' }
  const mistakes = {
    'not in the app': (submit) => submit(parents.plain, sound),
    'takes the mutation itself, and was given: string': (submit) => submit('note', sound),
    'note cannot be submitted (key: ': (submit) => submit(note, { key: 7 }),
    'has 0 bytes': (submit) => submit(note, { key: '' }),
    'is NaN': (submit) => submit(note, { ...sound, n: Number.NaN }),
    'slow needs an input schema that is not async': (submit) => submit(slow, null),
    'Did you mean delayMs?': (submit) => submit(note, sound, { delay: 5 }),
    'note cannot be submitted (delayMs': (submit) => submit(note, sound, { delayMs: -1 }),
    'may submit 1000 follow-ups': (submit) => {
      for (let n = 0; n <= 1_000; n++) submit(note, sound)
    },
    '8388608 bytes': (submit) => {
      for (let n = 0; n < 40; n++) submit(note, { ...sound, text: 'x'.repeat(250_000) })
    },
  }
  let kept: (...given: unknown[]) => unknown
  const parent = on(
    ({ key }, { submit }) => {
      kept = submit
      mistakes[key](submit)
    },
    { maxAttempts: 1 },
  )
  const { inturn, work, db } = await rig({ parent, note, slow })
  await work()
  for (const key of Object.keys(mistakes)) {
    const { id } = await inturn.call('parent', { key })
    const [{ failure }] = await db`select failure from inturn.jobs where id = ${id}`
    expect(failure).toContain(key)
  }
  expect(await db`select from inturn.jobs where mutation <> 'parent'`).toHaveLength(0)
  expect(() => kept(note, sound)).toThrow('This job has ended')
})

test('a follow-up that dedupeBy drops counts as a repeat', async () => {
  const once = on(() => {}, { dedupeScope: 'caller', dedupeBy: ({ event }) => event })
  const parent = on((_, { submit }) => [7, 7].map((event) => submit(once, { key: 'o', event })))
  const { inturn, work } = await rig({ parent, once })
  const worker = await work()
  for (const key of ['a', 'b']) await inturn.call('parent', { key })
  const metrics = await worker.metrics()
  expect(metrics).toContain('inturn_jobs_accepted_total{mutation="once"} 1')
  expect(metrics).toContain('inturn_repeats_total{mutation="once"} 3')
})

test('a follow-up takes runAt, and one without an offset fails the attempt', async () => {
  const child = on(() => {})
  const parent = on(({ runAt }, { submit }) => submit(child, { key: 'child' }, { runAt }), {
    maxAttempts: 1,
  })
  const { inturn, db, work } = await rig({ parent, child })
  await work()
  const call = (runAt) => inturn.call('parent', { key: 'parent', runAt })
  const tomorrow = new Date(Date.now() + 86_400_000)
  const later = await call(tomorrow.toISOString())
  expect(await db`select due_at from inturn.jobs where id = ${later.result}`).toEqual([
    { due_at: tomorrow },
  ])
  const past = await call('2020-01-01T00:00:00-05:00')
  expect(await inturn.ticket('child', past.result).outcome()).toMatchObject({ status: 'committed' })
  const { id } = await call('2020-01-01T00:00:00')
  expect(await db`select failure from inturn.jobs where id = ${id}`).toEqual([
    { failure: expect.stringContaining('runAt needs an offset') },
  ])
})
