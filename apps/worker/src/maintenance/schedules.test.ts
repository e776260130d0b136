import { connect, defineApp, effect, forget, Operator, reject, resource } from '@inturn/core'
import { advanceScheduleClock } from '@inturn/db'
import { drizzle } from 'drizzle-orm/postgres-js'
import { expect, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig } from '../rig.fixture.ts'

const hour = 3_600_000
const hourly = { everyMs: hour }
const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 20 })

/** Adds a mutation `tick`, which records its jobs, and ways to look at the schedules. */
async function scheduleRig(mutations = () => ({}), { run, tickOptions, ...appOptions } = {}) {
  const ticks = []
  const tick = on((input, context) => {
    ticks.push({ ...input, ...context.job })
    return run?.(input, context)
  }, tickOptions)
  const system = await rig({ tick, ...mutations(tick) }, appOptions)
  const { db } = system
  const rows = async () => {
    await until(async () => expect(await db`select from inturn.schedule_changes`).toHaveLength(0))
    return await db`select * from inturn.schedules order by id`
  }
  return {
    ...system,
    tick,
    ticks,
    rows,
    ids: async () => (await rows()).map(({ id }) => id),
    /** Makes every schedule as late as an outage of this length would. */
    async outage(ms) {
      await rows()
      await db`
        update inturn.schedules
        set due_at = due_at - ${ms} * interval '1 ms', wake_at = now(), revision = gen_random_uuid()`
    },
    /** Waits until the timers have looked at a schedule again. */
    async recheck(id) {
      const [{ revision }] = await db`
        update inturn.schedules set wake_at = now(), revision = gen_random_uuid()
        where id = ${id} returning revision`
      await until(async () =>
        expect(await db`select from inturn.schedules where revision = ${revision}`).toHaveLength(0),
      )
    },
  }
}

const gaps = (ticks) => ticks.slice(1).map(({ dueAt }, index) => dueAt - ticks[index].dueAt)

test('a static schedule ticks on its due times, as the anonymous caller', async () => {
  const schedules = { often: { mutation: 'tick', input: { key: 'a' }, cron: '* * * * * *' } }
  const { work, ticks } = await scheduleRig(undefined, { schedules })
  await Promise.all([work(), work()])
  await until(() => expect(ticks.length).toBeGreaterThan(2))
  expect(gaps(ticks.slice(0, 3))).toEqual([1_000, 1_000])
  expect(ticks[0]).toMatchObject({ key: 'a', caller: { id: '' } })
  expect(ticks[0].dueAt.getMilliseconds()).toBe(0)
})

test('a schedule of a mutation, a resource or an effect exists only if its job commits', async () => {
  const input = z.object({ key: z.string(), refuse: z.boolean() })
  const { inturn, work, ids, outage, ticks } = await scheduleRig((tick) => {
    const run = ({ key, refuse }, { schedule }) => {
      schedule(key, tick, { key }, hourly)
      return refuse ? reject('no') : null
    }
    const thing = resource({
      name: 'thing',
      load: (_tx, ids) => new Map(ids.map((id) => [id, {}])),
      save() {},
    })
    return {
      plain: on(run),
      outside: effect({ input, run }),
      batched: thing.mutation({ input, on: ({ key }) => key, apply: (_, ...rest) => run(...rest) }),
    }
  })
  await work()
  const caller = { id: 'ann', role: 'saver' }
  for (const name of ['plain', 'outside', 'batched']) {
    await inturn.call(name, { key: name, refuse: false }, { caller })
    await inturn.call(name, { key: `${name} refused`, refuse: true })
  }
  expect(await ids()).toEqual(['batched', 'outside', 'plain'])
  await outage(hour)
  await until(() => expect(ticks.map((tick) => tick.caller)).toEqual([caller, caller, caller]))
})

test('connect changes a schedule only if the given transaction commits', async () => {
  const { inturn, work, ids, db } = await scheduleRig()
  await work()
  const inTransaction = (change, commits) =>
    db
      .begin(async (sql) => {
        await change({ query: (text, values) => sql.unsafe(text, values) })
        if (!commits) throw new Error('rolled back')
      })
      .catch((error) => expect(error.message).toBe('rolled back'))
  const create = (id) => (tx) => inturn.schedule(id, 'tick', { key: id }, { ...hourly, tx })
  await inTransaction(create('kept'), true)
  await inTransaction(create('undone'), false)
  await inTransaction((tx) => inturn.unschedule('kept', { tx }), false)
  expect(await ids()).toEqual(['kept'])
  await drizzle(db).transaction((tx) => inturn.unschedule('kept', { tx }))
  expect(await ids()).toEqual([])
})

test('after an outage all ticks run in order, or only the latest, whatever their outcomes', async () => {
  const { inturn, options, work, outage, ticks, rows } = await scheduleRig(undefined, {
    tickOptions: { maxAttempts: 1, dedupeBy: ({ key }) => key, dedupeScope: 'everyone' },
    run() {
      throw new Error('a bad night')
    },
  })
  await work()
  await inturn.schedule('all', 'tick', { key: 'all' }, hourly)
  await inturn.schedule('latest', 'tick', { key: 'latest' }, { ...hourly, missed: 'latest' })
  const before = await rows()
  await outage(4 * hour)
  await until(() => expect(ticks).toHaveLength(5))
  const of = (id) => ticks.filter(({ key }) => key === id)
  expect(gaps(of('all'))).toEqual([hour, hour, hour])
  expect(of('latest').map(({ dueAt }) => +dueAt)).toEqual([before[1].due_at - hour])
  expect((await rows()).map((row) => row.due_at)).toEqual(before.map((row) => row.due_at))

  await using operator = new Operator(options)
  const [failed] = of('all')
  await operator.retry(failed.id)
  await until(() => expect(ticks[5]?.dueAt).toEqual(failed.dueAt))
})

test('ticks never overlap, even if the schedule is removed and made again on another key', async () => {
  const first = latch()
  const { inturn, work, outage, ticks, recheck, db } = await scheduleRig(undefined, {
    run: ({ key }) => key === 'a' && first.opened,
  })
  await work()
  await inturn.schedule('s', 'tick', { key: 'a' }, hourly)
  await outage(hour)
  await until(() => expect(ticks).toHaveLength(1))
  await expect(inturn.ticket('tick', ticks[0].id).cancel()).rejects.toThrow('tick of a schedule')
  await inturn.unschedule('s')
  await outage(0)
  await inturn.schedule('s', 'tick', { key: 'b' }, { everyMs: 1_000 })
  await outage(1_000)
  await recheck('s')
  expect(await db`select from inturn.jobs`).toHaveLength(1)
  first.open()
  await until(() => expect(ticks[1]?.key).toBe('b'))
})

test('defining a schedule again keeps its next due time, unless the timing changes', async () => {
  const { inturn, work, rows } = await scheduleRig()
  await work()
  const define = async (key, timing) => {
    await inturn.schedule('s', 'tick', { key }, timing)
    return (await rows())[0]
  }
  const { due_at } = await define('a', hourly)
  expect(await define('b', hourly)).toMatchObject({ due_at, definition: { keys: ['b'] } })
  expect((await define('b', { everyMs: 2 * hour })).due_at - due_at).toBeGreaterThan(hour)
})

test('a slow tick removes its own schedule without a conflict, and no tick follows', async () => {
  const slow = latch()
  const { inturn, work, outage, ticks, recheck, ids, db } = await scheduleRig(undefined, {
    async run(_input, { tx, unschedule }) {
      await tx.execute('select 1')
      await slow.opened
      unschedule('s')
    },
  })
  await work()
  await inturn.schedule('s', 'tick', { key: 'a' }, hourly)
  await outage(5 * hour)
  await until(() => expect(ticks).toHaveLength(1))
  await recheck('s')
  slow.open()
  await until(async () => expect(await ids()).toEqual([]))
  expect(await db`select status from inturn.jobs`).toEqual([{ status: 'committed' }])
  expect(ticks).toHaveLength(1)
})

test('a tick that a worker cannot build waits, blocks no other, and runs after the next deploy', async () => {
  const { inturn, work, outage, ticks, rows, logs, tick, recheck } = await scheduleRig((tick) => ({
    gone: tick,
    changed: tick,
    hanging: tick,
  }))
  for (const name of ['changed', 'gone', 'hanging', 'tick']) {
    await inturn.schedule(name, name, { key: name }, hourly)
  }
  const changed = on(() => {}, { input: z.object({ key: z.string(), size: z.number() }) })
  const hanging = on(() => {}, { version: 2, upgrade: () => new Promise(() => {}) })
  const faulty = await work({ app: defineApp({ mutations: { tick, changed, hanging } }) })
  await outage(hour)
  await until(() => expect(ticks.map(({ key }) => key)).toEqual(['tick']))
  await recheck('gone')
  expect((await rows()).map(({ problem }) => problem)).toEqual([
    expect.stringContaining('no longer valid (size: '),
    'A worker has no version 1 of the mutation gone.',
    'Parsing the input took over 2000 ms.',
    null,
  ])
  expect(logs.filter(({ schedule }) => schedule === 'gone')).toHaveLength(1)
  await faulty.close()

  const upgraded = on(({ key }, { job }) => void ticks.push({ key, ...job }), {
    version: 2,
    upgrade: ({ key }) => ({ key: `${key} upgraded` }),
  })
  await work({ app: defineApp({ mutations: { gone: tick, hanging: tick, changed: upgraded } }) })
  await until(() =>
    expect(ticks.map(({ key }) => key).sort()).toEqual([
      'changed upgraded',
      'gone',
      'hanging',
      'tick',
    ]),
  )
})

test('a tick joins a full line, and the schedule goes on after its job has been pruned', async () => {
  const { inturn, options, work, outage, db } = await scheduleRig()
  await using strict = connect({ ...options, maxBacklog: 1 })
  await db`insert into inturn.pauses (key) values ('a')`
  await work()
  await strict.submit('tick', { key: 'a' })
  await strict.schedule('s', 'tick', { key: 'a' }, hourly)
  await outage(2 * hour)
  const ticks = () => db`select id from inturn.jobs where tick_at is not null`
  await until(async () => expect(await ticks()).toHaveLength(1))
  const [first] = await ticks()
  await db`delete from inturn.jobs where id = ${first.id}`
  await until(async () => expect(await ticks()).toHaveLength(1))

  await inturn.schedule('other', 'tick', { key: 'b' }, { ...hourly, caller: { id: 'ann' } })
  expect((await forget(options, { key: 'a' })).schedules).toEqual(['s'])
  expect((await forget(options, { caller: 'ann' })).schedules).toEqual(['other'])
  await inturn.unschedule('s')
  expect((await forget(options, { key: 'a' })).schedules).toEqual([])
})

test('a schedule is deleted after the last time that its expression names', async () => {
  const { inturn, work, ids, db, ticks } = await scheduleRig()
  await work()
  await inturn.schedule('once', 'tick', { key: 'a' }, { cron: '0 0 0 1 1 * 2999' })
  expect(await ids()).toEqual(['once'])
  await advanceScheduleClock(db, Date.UTC(3001) - Date.now())
  await until(async () => expect(await ids()).toEqual([]))
  expect(ticks.map(({ dueAt }) => dueAt.toISOString())).toEqual(['2999-01-01T00:00:00.000Z'])
})

test('a handler and connect are refused a bad schedule, a static id and a forbidden input', async () => {
  const { inturn, work } = await scheduleRig(
    (tick) => ({
      define: on(({ id, input, timing }, { schedule }) => {
        try {
          return schedule(id, tick, input, timing)
        } catch (error) {
          return error.message
        }
      }),
    }),
    {
      schedules: { fixed: { mutation: 'tick', input: { key: 'a' }, ...hourly } },
      tickOptions: { authorize: ({ key }) => key !== 'secret' },
    },
  )
  await work()
  for (const [id, input, timing, fault] of [
    ['s', { key: 'a' }, { cron: '0 0 0 1 1 * 2020' }, '"0 0 0 1 1 * 2020" names no time to come'],
    ['s', { key: 'a' }, { cron: '@daily', timeZone: 'Mars' }, '"Mars" is unknown'],
    ['s', { key: 1 }, hourly, 'key: '],
    ['', { key: 'a' }, hourly, 'id takes 1 to 512 bytes'],
    ['fixed', { key: 'a' }, hourly, 'only a deploy can change it'],
  ]) {
    await expect(inturn.schedule(id, 'tick', input, timing)).rejects.toThrow(fault)
    const { result } = await inturn.call('define', { key: 'k', id, input, timing })
    expect(result).toContain(fault)
  }
  await expect(inturn.unschedule('fixed')).rejects.toThrow('only a deploy')
  await expect(inturn.schedule('s', 'tick', { key: 'secret' }, hourly)).rejects.toMatchObject({
    code: 'forbidden',
  })
})
