import { effect, resource } from '@inturn/core'
import { pauseKey, resumeKey } from '@inturn/db'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import postgres from 'postgres'
import { expect, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig, write } from '../rig.fixture.ts'

const note = on(({ text }, { tx }) => write(tx, text).then(() => {}))
const counter = resource({
  name: 'counter',
  table: pgTable('counters', { id: integer().primaryKey(), n: integer() }),
})
const input = z.any()
const key = ({ ids }) => ids.map((id) => `counter:${id}`)
const kinds = {
  plain: (run, options) => on(run, { input, key, ...options }),
  effect: (run, options) => effect({ input, key, run, ...options }),
  resource: (run, options) =>
    counter.mutation({ input, on: ({ ids }) => ids, apply: (_, given) => run(given), ...options }),
}

async function rigOf(kind, run, options = {}) {
  const made = await rig({ job: kinds[kind](run, { backoffMs: 1, ...options }) })
  await made.db`create table counters as select generate_series(1, 4) as id, 0 as n`
  return made
}

test.each(Object.keys(kinds))(
  '%s: a failure pauses all the keys of its job, which stays first until they are resumed',
  async (kind) => {
    let isBroken = true
    const ran = []
    const run = ({ name }) => {
      if (name === 'bad' && isBroken) throw new Error('broken')
      ran.push(name)
    }
    const { inturn, work, queue, db } = await rigOf(kind, run, {
      onFailure: 'pause',
      maxAttempts: 1,
    })
    const jobs = { before: [1], bad: [1, 2], behind: [1], beside: [3, 2] }
    const outcomes = await queue(
      ...Object.entries(jobs).map(([name, ids]) => ['job', { name, ids }]),
    )
    await work()
    const paused = () => db`
      select key, status, attempts, failure
      from inturn.pauses join inturn.jobs on id = job_id order by key`
    const stays = { status: 'pending', attempts: 1, failure: expect.stringContaining('broken') }
    await vi.waitFor(async () => expect(await paused()).toHaveLength(2), 5_000)
    await inturn.call('job', { name: 'stranger', ids: [4] })
    expect(await paused()).toEqual(['counter:1', 'counter:2'].map((key) => ({ key, ...stays })))
    expect(ran).toEqual(['before', 'stranger'])

    isBroken = false
    await resumeKey(db, 'counter:2')
    expect(await outcomes()).toMatchObject(Array(4).fill({ status: 'committed', attempts: 1 }))
    expect(ran[2]).toBe('bad')
  },
)

test('a paused key is not leased, even as the second key of a job', async () => {
  const { inturn, work, queue, db, notes } = await rig({ note })
  await pauseKey(db, 'b')
  const outcomes = await queue(
    ['note', { key: 'a', text: 'first' }],
    ['note', { key: ['a', 'b'], text: 'both' }],
    ['note', { key: 'a', text: 'behind' }],
  )
  await work({ concurrency: 1 })
  await vi.waitFor(async () => expect(await notes()).toEqual(['first']), 5_000)
  await inturn.call('note', { key: 'c', text: 'stranger' })
  expect(await notes()).toEqual(['first', 'stranger'])
  expect(await db`select from inturn.keys where key = 'b'`).toHaveLength(0)
  await resumeKey(db, 'b')
  await outcomes()
  expect(await notes()).toEqual(['first', 'stranger', 'both', 'behind'])
})

test.each(Object.keys(kinds))(
  '%s: a job that is late expires instead of starting',
  async (kind) => {
    const ran = []
    const { inturn, work, db } = await rigOf(kind, ({ n }) => void ran.push(n))
    const tickets = []
    for (const [n, expiresInMs] of [1, 60_000, 1, undefined].entries()) {
      tickets.push(await inturn.submit('job', { n, ids: [1] }, { expiresInMs }))
    }
    // The expiry timer leaves a started job alone, so only the check at the start can expire these.
    await db`update inturn.jobs set started = true`
    await work()
    const jobs = await Promise.all(tickets.map((ticket) => ticket.outcome()))
    expect(jobs.map(({ status, attempts }) => `${status} ${attempts}`)).toEqual([
      'expired 0',
      'committed 1',
      'expired 0',
      'committed 1',
    ])
    expect(ran).toEqual([1, 3])
    expect(await db`select from inturn.jobs where outcome is null`).toHaveLength(2)
    expect(await db`select from inturn.line`).toHaveLength(0)
  },
)

test('a job that started in time outlives its expiry, even through a retry that costs nothing', async () => {
  let runs = 0
  const slow = on(async (_, { tx }) => {
    await write(tx, 'slow')
    if (++runs > 1) return
    // Its twin expires at the same time, so the expiry timer has come by since.
    expect(await (await twin).outcome()).toMatchObject({ status: 'expired' })
    throw new postgres.PostgresError({ code: '40P01', message: 'deadlock' })
  })
  const { inturn, work } = await rig({ slow, note })
  await work()
  await inturn.call('note', { key: 'warm', text: 'warm' })
  const ticket = inturn.submit('slow', { key: 'k' }, { expiresInMs: 1_000 })
  const twin = ticket.then(() => inturn.submit('note', { key: 'k' }, { expiresInMs: 1_000 }))
  expect(await (await ticket).outcome()).toMatchObject({ status: 'committed', attempts: 1 })
  expect(runs).toBe(2)
})

test('cancels that keep winning against a batch cost its other jobs nothing, and do not starve them', async () => {
  const victims = []
  const held = resource({
    name: 'held',
    async load(_, __, jobs) {
      // Every batch of several jobs loses its last one while it runs.
      if (jobs.length > 1) victims.push(await tickets[jobs.at(-1).input].cancel())
      return new Map([['1', { list: [] }]])
    },
    save: (tx, [{ after }]) => write(tx, after.list.join()),
  })
  const add = held.mutation({ input, on: () => 1, apply: ({ list }, n) => void list.push(n) })
  const { inturn, work, notes, logs } = await rig({ add })
  const tickets = []
  for (let n = 0; n < 16; n++) tickets.push(await inturn.submit('add', n))
  await work()

  const jobs = await Promise.all(tickets.map((ticket) => ticket.outcome()))
  const isVictim = ({ id }) => victims.some((victim) => victim.id === id)
  expect(jobs).toMatchObject(
    jobs.map((job) =>
      isVictim(job) ? { status: 'cancelled', attempts: 0 } : { status: 'committed', attempts: 1 },
    ),
  )
  expect(await notes()).toEqual(jobs.flatMap((job, n) => (isVictim(job) ? [] : [String(n)])))
  expect([isVictim(jobs[0]), isVictim(jobs[15])]).toEqual([false, true])
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})

test('a running job that is cancelled leaves no write, event or follow-up', async () => {
  const [running, finish] = [latch(), latch()]
  const slow = on(async (_, { tx, emit, submit }) => {
    await write(tx, 'cancelled')
    emit('wrote')
    submit(note, { key: 'k', text: 'follow-up' })
    running.open()
    await finish.opened
  })
  const { inturn, work, db, notes, logs } = await rig({ slow, note })
  await work()
  const ticket = await inturn.submit('slow', { key: 'k' })
  await running.opened
  await ticket.cancel()
  finish.open()
  await inturn.call('note', { key: 'k', text: 'next' })
  expect(await notes()).toEqual(['next'])
  expect(await db`select from inturn.events`).toHaveLength(0)
  expect(await db`select from inturn.jobs`).toHaveLength(2)
  expect(logs.filter(({ level }) => level >= 40)).toEqual([])
})
