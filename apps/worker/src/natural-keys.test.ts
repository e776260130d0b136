import { connect, defineApp, Gateway, mutation } from '@inturn/core'
import { drizzle } from 'drizzle-orm/postgres-js'
import { expect, onTestFinished, test } from 'vitest'
import { z } from 'zod'
import { on, rig, write } from './rig.fixture.ts'

const [ann, bob] = [{ caller: { id: 'ann' } }, { caller: { id: 'bob' } }]
const event = { event: 'e1', cents: 5 }

function webhook(options) {
  return mutation({
    input: z.object({ event: z.string(), cents: z.coerce.number() }),
    key: () => 'k',
    dedupeBy: ({ event }) => event,
    async run({ event }, { tx, job }) {
      await write(tx, `${event} of ${job.caller.id}`)
      return 'a secret receipt'
    },
    ...options,
  })
}

function inOwnTransaction({ database }, work) {
  const db = drizzle(database)
  onTestFinished(() => db.$client.end())
  return db.transaction(work)
}

test('dedupeBy and dedupeScope need each other', () => {
  expect(() => webhook({})).toThrow("Add dedupeScope: 'everyone' if")
  expect(() => on(() => {}, { dedupeScope: 'caller' })).toThrow('without dedupeBy')
})

test("with the scope 'caller', each caller has values of its own", async () => {
  const { inturn, work, notes } = await rig({ paid: webhook({ dedupeScope: 'caller' }) })
  await work()
  for (const sender of [ann, bob, ann]) await inturn.call('paid', event, sender)
  expect(await notes()).toEqual(['e1 of ann', 'e1 of bob'])
})

test("with 'everyone', another caller learns only that its submit is a repeat", async () => {
  const { inturn, work, notes, options } = await rig({ paid: webhook({ dedupeScope: 'everyone' }) })
  const first = await inturn.submit('paid', event, ann)
  const early = await inturn.submit('paid', event, bob)
  await work()
  expect(await first.outcome()).toMatchObject({ result: 'a secret receipt' })
  expect(await inturn.call('paid', event, ann)).toEqual(await first.outcome())

  const refused = { status: 'rejected', error: { code: 'duplicate' } }
  const later = await inturn.submit('paid', event, { caller: { id: 'cy' } })
  const joined = await inOwnTransaction(options, (tx) =>
    inturn.submit('paid', event, { caller: { id: 'di' }, tx }),
  )
  for (const ticket of [early, later, joined]) {
    expect(ticket.duplicate).toBe(true)
    expect(await ticket.outcome()).toMatchObject(refused)
    expect(JSON.stringify(await ticket.outcome())).not.toMatch(RegExp(`secret|${first.id}`))
  }
  const gateway = new Gateway(options)
  onTestFinished(() => gateway.close())
  expect(await gateway.find(early.id, bob.caller)).toMatchObject(refused)
  await expect(gateway.find(first.id, bob.caller)).rejects.toMatchObject({ code: 'unknown_job' })
  await expect(
    inturn.submit('paid', { ...event, cents: 6 }, { caller: { id: 'ed' } }),
  ).rejects.toMatchObject({ status: 422 })
  expect(await notes()).toEqual(['e1 of ann'])
})

test('once the first job is cancelled, a caller that repeated it may send the value again', async () => {
  const { inturn, work, notes } = await rig({ paid: webhook({ dedupeScope: 'everyone' }) })
  const first = await inturn.submit('paid', event, ann)
  expect((await inturn.submit('paid', event, bob)).duplicate).toBe(true)
  await first.cancel()
  await work()
  expect(await inturn.call('paid', event, bob)).toMatchObject({ status: 'committed' })
  expect(await notes()).toEqual(['e1 of bob'])
})

test('of many callers at once, through several processes and follow-ups, one is applied', async () => {
  const paid = webhook({ dedupeScope: 'everyone' })
  const parent = on(({ event }, { submit }) => submit(paid, { event, cents: 5 }))
  const { inturn, work, notes, options, db } = await rig({ paid, parent })
  await using other = connect(options)
  await work()
  const send = (n) => {
    const [client, event, sender] = [
      n % 2 ? inturn : other,
      `e${n % 7}`,
      { caller: { id: `${n}` } },
    ]
    return n % 3
      ? client.call('paid', { event, cents: 5 }, sender)
      : client.call('parent', { key: `p${n}`, event }, sender)
  }
  const jobs = await Promise.all(Array.from({ length: 70 }, (_, n) => send(n)))
  expect(jobs.filter(({ status }) => status === 'failed')).toEqual([])
  await expect.poll(() => db`select from inturn.line`, { timeout: 10_000 }).toEqual([])
  expect(
    (await notes())
      .map((text) => text.slice(0, 2))
      .sort()
      .join(),
  ).toBe('e0,e1,e2,e3,e4,e5,e6')
})

test("a job from before the scope became 'everyone' is still its caller's repeat", async () => {
  const { inturn, options } = await rig({ paid: webhook({ dedupeScope: 'caller' }) })
  const { id } = await inturn.submit('paid', event, ann)
  const app = defineApp({ mutations: { paid: webhook({ dedupeScope: 'everyone' }) } })
  await using later = connect({ ...options, app })
  expect(await later.submit('paid', event, ann)).toMatchObject({ id, duplicate: true })
})

test.for(['caller', 'everyone'])(
  'with the scope %s, input that parses to the same is a repeat, however it is sent',
  async (dedupeScope) => {
    const paid = webhook({ dedupeScope })
    const parent = on(({ given }, { submit }) => submit(paid, given), { maxAttempts: 1 })
    const { inturn, work, notes, options } = await rig({ paid, parent })
    await work()
    const { id } = await inturn.call('paid', { ...event, delivery: 1 }, ann)
    const again = { event: 'e1', cents: '5', delivery: 2 }
    const repeat = { id, duplicate: true }

    expect(await inturn.submit('paid', again, ann)).toMatchObject(repeat)
    await inOwnTransaction(options, async (tx) => {
      expect(await inturn.submit('paid', again, { ...ann, tx })).toMatchObject(repeat)
      await inturn.submit('paid', { event: 'e2', cents: 1 }, { ...ann, tx, delayMs: 60_000 })
      const twice = await inturn.submit('paid', { event: 'e2', cents: '1' }, { ...ann, tx })
      expect(twice.duplicate).toBe(true)
    })
    expect(await inturn.call('parent', { key: 'p', given: again }, ann)).toMatchObject({
      result: id,
    })

    const other = { ...event, cents: 6 }
    await expect(inturn.submit('paid', other, ann)).rejects.toMatchObject({ status: 422 })
    expect((await inturn.call('parent', { key: 'p', given: other }, ann)).status).toBe('failed')
    expect(await notes()).toEqual(['e1 of ann'])
  },
)
