import {
  connect,
  defineApp,
  effect,
  forget,
  mutation,
  Operator,
  reject,
  resource,
} from '@inturn/core'
import { pruneJobs, pruneNextKeys } from '@inturn/db'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const eventually = (check) => vi.waitFor(check, { timeout: 15_000, interval: 20 })

const note = on((input, { tx }) => write(tx, input.text).then(() => {}))

/** Writes one note for each job. A second note with the same text would be a failed job. */
function noteTheEnd(job, { input, submit }) {
  submit(note, { key: 'notes', text: `${input.key} ${job.status}` })
}

async function settled({ db }) {
  await eventually(async () => {
    const [{ waiting }] = await db`
      select (select count(*) from inturn.on_end_calls)
        + (select count(*) from inturn.jobs where status = 'pending') as waiting`
    expect(Number(waiting)).toBe(0)
  })
  const rows = await db`select input from inturn.jobs where mutation = 'note' order by seq`
  return rows.map(({ input }) => input.text).sort()
}

function operatorWithoutApp({ options: { app, ...options } }) {
  const operator = new Operator(options)
  onTestFinished(() => operator.close())
  return operator
}

test('onEnd is given the final job once, however it ended', async () => {
  const seen = new Map()
  const act = on(
    ({ key }) => {
      if (key === 'throws') throw new Error('no')
      return key === 'refuses' ? reject('no', { left: 0 }) : { done: true }
    },
    {
      maxAttempts: 2,
      dedupeWindowMs: 60_000,
      onEnd(job, context) {
        seen.set(job.id, job)
        noteTheEnd(job, context)
      },
    },
  )
  const system = await rig({ act, note })
  const { inturn, db } = system
  const tickets = []
  for (const key of ['commits', 'refuses', 'throws', 'crashes', 'caller', 'operator']) {
    tickets.push(await inturn.submit('act', { key }))
  }
  expect((await inturn.submit('act', { key: 'commits' })).duplicate).toBe(true)
  tickets.push(await inturn.submit('act', { key: 'late' }, { expiresInMs: 1 }))
  await db`update inturn.jobs set suspicion = 5 where id = ${tickets[3].id}`
  await tickets[4].cancel()
  await operatorWithoutApp(system).cancel(tickets[5].id)
  await Promise.all([system.work(), system.work()])

  expect(await settled(system)).toEqual([
    'caller cancelled',
    'commits committed',
    'crashes failed',
    'late expired',
    'operator cancelled',
    'refuses rejected',
    'throws failed',
  ])
  for (const ticket of tickets) {
    expect(seen.get(ticket.id)).toEqual({
      ...(await ticket.outcome()),
      finishedAt: expect.any(String),
    })
  }
})

test('onEnd learns when a tick or another job was due, even one that never ran', async () => {
  const [inHandler, inOnEnd] = [new Map(), new Map()]
  const act = on(
    ({ key }, { job, unschedule }) => {
      inHandler.set(key, job.dueAt)
      if (key === 'tick') unschedule('often')
    },
    { onEnd: (_job, { input, dueAt }) => void inOnEnd.set(input.key, dueAt) },
  )
  const system = await rig({ act })
  const { inturn } = system
  const runAt = new Date(Date.now() + 3_600_000)
  await inturn.schedule('often', 'act', { key: 'tick' }, { cron: '* * * * * *' })
  await inturn.submit('act', { key: 'plain' })
  await inturn.submit('act', { key: 'delayed' }, { delayMs: 50 })
  const cancelled = await inturn.submit('act', { key: 'cancelled' }, { runAt })
  await cancelled.cancel()
  await system.work()
  await eventually(() => expect(inOnEnd.size).toBe(4))

  expect(inOnEnd).toEqual(new Map([...inHandler, ['cancelled', runAt]]))
  expect(inOnEnd.get('tick').getMilliseconds()).toBe(0)
})

test("effects and resources' mutations have an onEnd, whose follow-ups inherit the caller", async () => {
  const input = z.object({ key: z.string() })
  const counter = resource({
    name: 'counter',
    load: async () => new Map([['b', {}]]),
    save: async () => {},
  })
  const callers = []
  const onEnd = (job, context) => {
    callers.push(context.caller)
    noteTheEnd(job, context)
  }
  const send = effect({ input, run() {}, onEnd })
  const add = counter.mutation({ input, on: ({ key }) => key, apply() {}, onEnd })
  const system = await rig({ send, add, note })
  const caller = { id: 'ann', role: 'buyer' }
  const { id } = await system.inturn.submit('send', { key: 'a' }, { caller })
  for (const key of ['b', 'c']) await system.inturn.submit('add', { key }, { caller })
  await system.work()

  expect(await settled(system)).toEqual(['a committed', 'b committed', 'c rejected'])
  expect(callers).toEqual([caller, caller, caller])
  expect(await system.db`select caller from inturn.jobs where parent_id = ${id}`).toEqual([
    { caller },
  ])
})

test('a job gets its onEnd although the processes that accepted and ended it had none', async () => {
  const system = await rig({ act: on(() => {}), note })
  const ticket = await system.inturn.submit('act', { key: 'old' })
  const app = defineApp({ mutations: { act: on(() => {}, { onEnd: noteTheEnd }), note } })
  const newer = connect({ ...system.options, app })
  onTestFinished(() => newer.close())
  await newer.submit('act', { key: 'new' })

  await system.work()
  await ticket.outcome()
  await eventually(async () =>
    expect(await system.db`select from inturn.on_end_calls`).toHaveLength(2),
  )
  await system.work({ app })
  expect(await settled(system)).toEqual(['new committed', 'old committed'])
})

test('an app without onEnd never calls the trigger', async () => {
  const system = await rig({ act: on(() => {}) })
  await system.db`alter table inturn.on_end_calls rename column outcome to broken`
  await system.work()
  expect(await system.inturn.call('act', { key: 'a' })).toMatchObject({
    status: 'committed',
    attempts: 1,
  })
})

test('an onEnd that throws or returns a promise is reported and retried, and holds up no other', async () => {
  let isBroken = true
  const act = on(() => {}, {
    onEnd(job, context) {
      noteTheEnd(job, context)
      if (isBroken && context.input.key === 'throws') throw new Error('secret input')
      if (isBroken && context.input.key === 'async') return Promise.resolve()
    },
  })
  const system = await rig({ act, note })
  await system.queue(...['throws', 'async', 'fine'].map((key) => ['act', { key }]))
  const worker = await system.work()
  await eventually(async () => {
    expect(await system.notes()).toEqual(['fine committed'])
    expect(await system.db`select failure from inturn.on_end_calls order by seq`).toEqual([
      { failure: expect.stringContaining('secret input') },
      { failure: expect.stringContaining('must be synchronous') },
    ])
  })
  expect(await worker.metrics()).toMatch(/^inturn_on_end_failures_total\{mutation="act"\} [1-9]/m)
  expect(await worker.metrics()).toMatch(/^inturn_oldest_on_end_age_seconds (?!0$)/m)
  expect(system.logs).toContainEqual(
    expect.objectContaining({ mutation: 'act', key: 'throws', level: 50 }),
  )
  expect(JSON.stringify(system.logs)).not.toContain('secret input')

  isBroken = false
  expect(await settled(system)).toEqual(['async committed', 'fine committed', 'throws committed'])
})

test('an async onEnd is refused where it is defined', () => {
  expect(() => on(() => {}, { async onEnd() {} })).toThrow(/onEnd.*must not be async/)
})

test('old input is upgraded, a slow upgrade holds up no other, and a call that ran twice is stored once', async () => {
  const system = await rig({ act: on(() => {}, { onEnd: noteTheEnd }), note })
  for (const key of ['slow', 'quick']) await (await system.inturn.submit('act', { key })).cancel()
  const released = latch()
  let [upgrades, calls] = [0, 0]
  const act = on(() => {}, {
    version: 2,
    async upgrade({ key }) {
      if (key === 'slow' && ++upgrades) await released.opened
      return { key: `${key} v2` }
    },
    onEnd(job, context) {
      calls++
      noteTheEnd(job, context)
    },
  })
  await system.work({ app: defineApp({ mutations: { act, note } }), leaseMs: 1_000 })
  await eventually(async () => expect(await system.notes()).toEqual(['quick v2 cancelled']))
  await eventually(() => expect(upgrades).toBeGreaterThan(1))
  released.open()

  expect(await settled(system)).toEqual(['quick v2 cancelled', 'slow v2 cancelled'])
  expect(calls).toBeGreaterThan(2)
})

test('a call waits for a worker that has its version and can parse its input', async () => {
  const v2 = { version: 2, upgrade: (input) => input, onEnd: noteTheEnd }
  const system = await rig({
    act: on(() => {}, v2),
    other: on(() => {}, { onEnd: noteTheEnd }),
    note,
  })
  for (const name of ['act', 'other'])
    await (await system.inturn.submit(name, { key: name })).cancel()
  const strict = mutation({
    input: z.object({ key: z.number() }),
    key: String,
    run() {},
    onEnd: noteTheEnd,
  })
  const mutations = { act: on(() => {}, { onEnd: noteTheEnd }), other: strict, note }
  const worker = await system.work({ app: defineApp({ mutations }) })
  await eventually(async () =>
    expect(await system.db`select started, failure from inturn.on_end_calls order by seq`).toEqual([
      { started: false, failure: null },
      { started: false, failure: expect.stringContaining('key: Invalid input') },
    ]),
  )
  await worker.close()
  await system.work()
  expect(await settled(system)).toEqual(['act cancelled', 'other cancelled'])
})

test('a job that pauses its key has not ended, and an operator’s retry has its own onEnd', async () => {
  const ends = []
  const options = {
    maxAttempts: 1,
    onEnd: (job, { retryOf }) => void ends.push([job.mutation, job.id, job.status, retryOf]),
  }
  const fail = () => Promise.reject(new Error('no'))
  const system = await rig({
    pauses: on(fail, { ...options, onFailure: 'pause' }),
    fails: on(fail, options),
  })
  const operator = operatorWithoutApp(system)
  await system.work()
  const paused = await system.inturn.submit('pauses', { key: 'a' })
  await eventually(async () => expect((await operator.key('a')).paused).toBeTruthy())
  const failed = await system.inturn.call('fails', { key: 'b' })
  await eventually(() => expect(ends).toEqual([['fails', failed.id, 'failed', undefined]]))

  const { job: retry } = await operator.retry(failed.id)
  await eventually(() => expect(ends[1]).toEqual(['fails', retry.id, 'failed', failed.id]))
  await operator.cancel(paused.id)
  await eventually(() => expect(ends[2]).toEqual(['pauses', paused.id, 'cancelled', undefined]))
})

test('a follow-up that repeats another is dropped, unless its input differs', async () => {
  const once = on((input, { tx }) => write(tx, input.text).then(() => {}), {
    dedupeBy: ({ key }) => key,
    dedupeScope: 'caller',
  })
  const act = on(() => {}, { onEnd: (_, { input, submit }) => submit(once, input.next) })
  const system = await rig({ act, once })
  const nexts = [
    { key: 'x', text: 'first' },
    { key: 'x', text: 'first' },
    { key: 'x', text: 'other' },
    { key: 'y', text: 'last' },
  ]
  for (const next of nexts) await (await system.inturn.submit('act', { key: 'a', next })).cancel()
  await system.work()
  await eventually(async () => {
    expect((await system.notes()).sort()).toEqual(['first', 'last'])
    expect(await system.db`select failure from inturn.on_end_calls`).toEqual([
      { failure: expect.stringContaining('but other input') },
    ])
  })
})

test('the calls of an onEnd that was removed are dropped only after a week, with a warning', async () => {
  const options = { onEnd: noteTheEnd }
  const system = await rig({ gone: on(() => {}, options), rolledBack: on(() => {}, options), note })
  for (const name of ['gone', 'rolledBack'])
    await (await system.inturn.submit(name, { key: name })).cancel()
  await system.db`
    update inturn.on_end_mutations
    set seen_at = now() - interval '1 day' * case mutation when 'gone' then 8 else 6 end`
  await system.work({
    app: defineApp({ mutations: { gone: on(() => {}), rolledBack: on(() => {}) } }),
  })
  await eventually(() =>
    expect(system.logs).toContainEqual(
      expect.objectContaining({ mutation: 'gone', calls: 1, level: 40 }),
    ),
  )
  expect(await system.db`select mutation from inturn.on_end_calls`).toEqual([
    { mutation: 'rolledBack' },
  ])
})

test('forget leaves a job whose onEnd has not run, and pruning the job does not lose the call', async () => {
  const system = await rig({ act: on(() => {}, { onEnd: noteTheEnd }), note })
  const { db, options } = system
  await (await system.inturn.submit('act', { key: 'a' }, { caller: { id: 'ann' } })).cancel()
  expect(await forget(options, { caller: 'ann' })).toMatchObject({ jobs: 0, pending: 1 })
  expect(await forget(options, { caller: 'bo' })).toMatchObject({ pending: 0 })

  const { pool } = operatorWithoutApp(system)
  await db`update inturn.jobs set finished_at = now() - interval '1 day'`
  await eventually(async () => {
    await pruneNextKeys(pool, 1_000, 100)
    await pruneJobs(pool, 1_000, 100)
    expect(await db`select from inturn.jobs`).toHaveLength(0)
  })
  expect(await forget(options, { key: 'a' })).toMatchObject({ pending: 1 })

  await system.work()
  expect(await settled(system)).toEqual(['a cancelled'])
  expect(await forget(options, { caller: 'ann' })).toMatchObject({ jobs: 1, pending: 0 })
})
