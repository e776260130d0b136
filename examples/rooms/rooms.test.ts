import { randomUUID } from 'node:crypto'
import { atOnce, tally } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { sql } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app, { routes } from './app.ts'
import { dinersOn, order } from './diners.fixture.ts'

const rooms = await startTestApp({ app, routes })
afterAll(() => rooms.close())
const url = await rooms.listen()
const { newDiner, openRoom } = dinersOn(createHttp(() => [url]))

test('a room settles once, when every item is taken and everyone is ready, and then stays as it is', async () => {
  const { roomId, diners } = await openRoom(2)
  const [first, second] = diners
  const refusal = async () => (await first.call('settleRoom')).error
  await atOnce(2, (index) => diners[index].call('markReady', { ready: true, share: 0 }))
  await atOnce(3, () => second.call('pickItem', { item: 0 }))
  expect(await refusal()).toEqual({ code: 'items_left', detail: { names: ['Stew'] } })

  // Each was ready for another share than they now have.
  await first.call('pickItem', { item: 1 })
  expect(await refusal()).toEqual({ code: 'not_ready', detail: { names: ['D0', 'D1'] } })

  const stale = await first.call('markReady', { ready: true, share: 0 })
  expect(stale.error).toEqual({ code: 'share_changed', detail: { share: 9_007 } })
  await first.call('markReady', { ready: true, share: 9_007 })
  await second.call('markReady', { ready: true, share: 48_003 })
  const jobs = await atOnce(6, (index) => diners[index % 2].call('settleRoom'))
  expect(tally(jobs)).toEqual({ committed: 1, 'rejected already_settled': 5 })
  expect(jobs.find(({ result }) => result).result.shares).toEqual([
    { name: 'D0', share: 9_007 },
    { name: 'D1', share: 48_003 },
  ])

  const late = await Promise.all([
    first.call('dropItem', { item: 1 }),
    first.call('leaveRoom'),
    first.call('markReady', { ready: false, share: 9_007 }),
    newDiner(roomId).call('joinRoom', { name: 'Late' }),
  ])
  expect(tally(late)).toEqual({ 'rejected already_settled': 4 })
})

test("leaving frees one's seat and items, which nobody else can put back", async () => {
  const { host, diners } = await openRoom(4)
  await diners[0].call('pickItem', { item: 1 })
  expect((await diners[1].call('dropItem', { item: 1 })).error.code).toBe('not_picked')
  await diners[0].call('leaveRoom')

  expect((await diners[0].call('pickItem', { item: 1 })).error.code).toBe('not_a_member')
  await host.call('joinRoom', { name: 'Next' })
  expect((await host.call('pickItem', { item: 1 })).result).toEqual({ share: 9_007 })
})

test('only the seat of a member who is away can be freed, also in a room stored without `seenAt`', async () => {
  const { roomId, host, diners } = await openRoom(2)
  await diners[0].call('pickItem', { item: 1 })
  const { you: member } = await diners[0].read()
  const away = async () => (await host.read()).room.members.map((one) => one.away ?? false)
  const forgetFirst = () =>
    rooms.db.execute(sql`update rooms set members = members #- '{0,seenAt}' where id = ${roomId}`)
  await host.call('markPresent')
  expect(await away()).toEqual([false, false])

  await forgetFirst()
  await host.call('markPresent')
  expect(await away()).toEqual([true, false])
  await diners[0].call('markPresent')
  const late = await host.call('freeSeat', { member })
  expect(late.error).toEqual({ code: 'not_away', detail: { name: 'D0' } })

  await forgetFirst()
  await host.call('markPresent')
  expect(tally(await atOnce(2, () => host.call('freeSeat', { member })))).toEqual({ committed: 2 })
  expect((await host.read()).room.members.map(({ name }) => name)).toEqual(['D1'])
  expect((await diners[1].call('pickItem', { item: 1 })).status).toBe('committed')
})

test('a diner has one seat, and a name one owner, however the name is typed', async () => {
  const { roomId, host } = await openRoom(0)
  await host.call('joinRoom', { name: ` ${'민준'.normalize('NFD')} ` })

  expect((await host.call('joinRoom', { name: 'Again' })).error.code).toBe('already_joined')
  for (const name of ['민준', '민준\u200b', '민\u00ad준 \u3164']) {
    const twin = await newDiner(roomId).call('joinRoom', { name })
    expect(twin.error).toEqual({ code: 'name_taken', detail: { name: '민준' } })
  }
  const cook = '👩\u200d🍳'
  await newDiner(roomId).call('joinRoom', { name: cook })
  expect((await host.read()).room.members.map(({ name }) => name)).toEqual(['민준', cook])
})

test('a room cannot be opened over another, nor used before it is opened', async () => {
  const { host } = await openRoom(0)
  const again = await host.call('openRoom', { title: 'Mine now', items: order })
  expect(again.error.code).toBe('room_exists')

  const lost = newDiner(randomUUID())
  expect((await lost.call('joinRoom', { name: 'Ada' })).error.code).toBe('not_found')
  expect((await lost.read()).status).toBe(404)
  expect((await newDiner('%00').read()).status).toBe(404)
})

test.for([
  ['items[0].price', { price: 0.5 }],
  ['items[0].price', { price: -1 }],
  ['items[0].quantity', { quantity: 0 }],
  ['items[0].name', { name: '  ' }],
  ['items[0].name', { name: '\u3164' }],
  ['items[0].name', { name: '\u200b \u2800' }],
  ['items[0].name', { name: 'a\nb' }],
])('an order is turned down for its %s: %j', async ([field, fault]) => {
  const input = { title: 'Dinner', items: [{ ...order[0], ...fault }] }
  const { body } = await newDiner(randomUUID()).post('openRoom', input)
  expect(body).toMatchObject({ status: 400, errors: [{ field }] })
})
