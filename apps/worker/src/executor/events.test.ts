import { anonymous, connect, Gateway, reject } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from '../rig.fixture.ts'

async function take(watch, count) {
  const events = []
  for await (const event of watch) if (events.push(event) === count) break
  return events
}

const say = on(({ words }, { emit }) => {
  for (const word of words) emit('said', word)
})

test('events are numbered per key without a gap, and a job that is undone leaves none', async () => {
  const { inturn, work, queue } = await rig({
    say,
    refuse: on((_, { emit }) => {
      emit('said', 'refused')
      return reject('no')
    }),
    flake: on((_, { emit, job }) => {
      emit('said', `attempt ${job.attempt}`)
      if (job.attempt === 1) throw new Error('once')
    }),
    both: on((_, { emit }) => {
      emit('said', 'to b', { key: 'b' })
      emit('said', 'to a')
    }),
  })
  const outcomes = await queue(
    ['say', { key: 'a', words: ['one', 'two'] }],
    ['refuse', { key: 'a' }],
    ['flake', { key: 'a' }],
    ['both', { key: ['a', 'b'] }],
  )
  await work()
  await outcomes()
  expect(await take(inturn.watch('a', { after: 0 }), 4)).toEqual(
    ['one', 'two', 'attempt 2', 'to a'].map((data, n) => ({ id: n + 1, type: 'said', data })),
  )
  expect(await take(inturn.watch('b', { after: 0 }), 1)).toEqual([
    { id: 1, type: 'said', data: 'to b' },
  ])
})

test('data is copied when it is emitted, and any JSON text survives', async () => {
  const text = 'line\nbreak \u0000 \ud800 "민수" \\'
  const { inturn, work } = await rig({
    change: on((_, { emit }) => {
      const data = { text, cents: 5n }
      emit('seen', data)
      data.text = 'changed'
      emit('bare')
    }),
  })
  await work()
  await inturn.call('change', { key: `a"\\{},` })
  const events = await take(inturn.watch(`a"\\{},`, { after: 0 }), 2)
  expect(events.map(({ data }) => data)).toEqual([{ text, cents: '5' }, null])
})

test('a wrong emit fails its job, says why, and lets the key move on', async () => {
  const events = { counted: z.int(), text: z.string() }
  const wrong = {
    'not among': (emit) => emit('toString', 1),
    'does not fit': (emit) => emit('counted', 'one'),
    'an event type is': (emit) => emit('a\nb', 1),
    'a key that the job does not have': (emit) => emit('counted', 1, { key: 'other' }),
    262144: (emit) => emit('text', 'x'.repeat(300_000)),
    'may emit 1000 events': (emit) => Array.from({ length: 1_001 }, () => emit('counted', 1)),
  }
  const { inturn, work, db } = await rig({
    say,
    wrong: on(({ why }, { emit }) => wrong[why](emit), { events, maxAttempts: 1 }),
  })
  await work()
  for (const why of Object.keys(wrong)) {
    const { id, status } = await inturn.call('wrong', { key: 'a', why })
    expect(status).toBe('failed')
    expect((await db`select failure from inturn.jobs where id = ${id}`)[0].failure).toContain(why)
  }
  await inturn.call('say', { key: 'a', words: ['first'] })
  expect(await take(inturn.watch('a', { after: 0 }), 1)).toMatchObject([{ id: 1, data: 'first' }])
})

test('a watcher that falls far behind gets every event, and holds up no other', async () => {
  const { inturn, work } = await rig({
    many: on((_, { emit }) => void Array.from({ length: 1_000 }, () => emit('small', 1))),
    big: on((_, { emit }) => void Array.from({ length: 4 }, () => emit('big', 'x'.repeat(2e5)))),
  })
  await work()
  const total = 3 * 1_000 + 4 * 4
  const slow = inturn.watch('a', { after: 0 })[Symbol.asyncIterator]()
  const first = slow.next()
  const quick = take(inturn.watch('a', { after: 0 }), total)
  for (const name of ['many', 'big', 'big', 'many', 'big', 'big', 'many']) {
    await inturn.submit(name, { key: 'a' })
  }
  const all = Array.from({ length: total }, (_, n) => n + 1)
  expect((await quick).map(({ id }) => id)).toEqual(all)
  expect([(await first).value, ...(await take(slow, total - 1))].map(({ id }) => id)).toEqual(all)
})

test('watchers of one key share their reads, and are told without waiting for a reread', async () => {
  const { inturn, work, options } = await rig({ say })
  await work()
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  onTestFinished(() => vi.useRealTimers())
  let reads = 0
  const debug = (_, text) => {
    if (text.includes('from inturn.events')) reads++
  }
  await using watching = connect({ ...options, database: { url: options.database, debug } })
  const crowd = Array.from({ length: 200 }, () => take(watching.watch('a', { after: 0 }), 6))
  await inturn.call('say', { key: 'a', words: [1] })
  for await (const { id } of watching.watch('a', { after: 0 })) {
    if (id === 6) break
    await inturn.call('say', { key: 'a', words: [id + 1] })
  }
  for (const events of await Promise.all(crowd)) expect(events.at(-1).data).toBe(6)
  expect(reads).toBeGreaterThan(4)
  expect(reads).toBeLessThan(15)
})

test('a watcher that hears no announcement still gets the events', async () => {
  const { inturn, work, options } = await rig({ say })
  await work()
  await using deaf = connect({ ...options, namespace: `${options.namespace}-deaf` })
  const watch = deaf.watch('a', { after: 0 })[Symbol.asyncIterator]()
  for (const word of ['one', 'two']) {
    const next = watch.next()
    await inturn.call('say', { key: 'a', words: [word] })
    expect((await next).value.data).toBe(word)
  }
})

test('a watch starts from now, ends with its signal or the client, and refuses a wrong start', async () => {
  const { inturn, work, options } = await rig({ say })
  await work()
  await inturn.call('say', { key: 'a', words: ['old'] })
  const gateway = new Gateway(options)
  onTestFinished(() => gateway.close())
  const stop = new AbortController()
  const [aborted, closed] = await Promise.all(
    [stop, new AbortController()].map(({ signal }) => gateway.watch('a', { signal })),
  )
  await inturn.call('say', { key: 'a', words: ['new'] })
  for (const [watch, end] of [
    [aborted, () => stop.abort()],
    [closed, () => gateway.close()],
  ]) {
    const pages = watch[Symbol.asyncIterator]()
    expect((await pages.next()).value).toEqual([
      { id: 2, type: 'said', dataJson: '"new"', jobId: expect.any(String) },
    ])
    const last = pages.next()
    await end()
    expect((await last).done).toBe(true)
  }
  await expect(take(inturn.watch('a', { after: 3 }), 1)).rejects.toThrow('of this key is 2')
  await expect(take(inturn.watch('a', { after: 0.5 }), 1)).rejects.toThrow('an event number')
  await expect(take(inturn.watch('a\0'), 1)).rejects.toMatchObject({ code: 'invalid_key' })
  await expect(gateway.checkWatch('a', anonymous)).rejects.toThrow('has no canWatch')
})

test('a snapshot names the last event that its state reflects, though a job commits meanwhile', async () => {
  const { inturn, work } = await rig({
    note: on(async ({ text }, { tx, emit }) => {
      await write(tx, text)
      emit('noted', text)
    }),
  })
  await work()
  expect(await inturn.snapshot('a', () => 'none')).toEqual({ state: 'none', after: 0 })
  await inturn.call('note', { key: 'a', text: 'before' })
  const snapshot = await inturn.snapshot('a', async (tx) => {
    await inturn.call('note', { key: 'a', text: 'meanwhile' })
    return [...(await tx.execute(sql`select text from notes`))]
  })
  expect(snapshot).toEqual({ state: [{ text: 'before' }], after: 1 })
  expect(await take(inturn.watch('a', snapshot), 1)).toMatchObject([{ data: 'meanwhile' }])
})
