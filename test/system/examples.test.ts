import { randomUUID } from 'node:crypto'
import { atOnce, fromClients, range, seededRandom, tally } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { createClient } from 'inturn/client'
import { describe, expect, test } from 'vitest'
import { dinersOn } from '../../examples/rooms/diners.fixture.ts'
import { evolve } from '../../examples/rooms/room.ts'

// Crowds, spread over two APIs and three workers. Each example's own rules are tested beside it.
const system = shareSystem({ app: 'examples/app.ts' })

describe('the bank', () => {
  async function openAccount(cents: number) {
    const id = randomUUID()
    await system.sql`insert into accounts (id, cents) values (${id}, ${cents})`
    return id
  }

  async function balanceOf(id: string) {
    const [account] = await system.sql`select cents from accounts where id = ${id}`
    return Number(account.cents)
  }

  async function jobsOn(id: string) {
    const [{ count }] = await system.sql`
    select count(*)::int from inturn.jobs
    where ${`account:${id}`}::text = any(keys) and status <> 'repeat'`
    return count
  }

  test('two withdrawals of 100 at once that differ in their note leave 800 of 1000', async () => {
    const accountId = await openAccount(1000)
    const jobs = await Promise.all(
      ['rent', 'food'].map((note) => system.call('withdraw', { accountId, cents: 100, note })),
    )
    expect(jobs.map((job) => job.result.balance).sort()).toEqual([800, 900])
    expect(await balanceOf(accountId)).toBe(800)
  })

  test.each([
    ['the same idempotency key', () => 'click'],
    ['no idempotency key', () => undefined],
    ['a fresh idempotency key per click', () => randomUUID()],
  ])('a double click with %s is one job, and leaves 900', async (_, keyOfClick) => {
    const accountId = await openAccount(1000)
    const [first, second] = await atOnce(2, () =>
      system.call('withdraw', { accountId, cents: 100 }, { idempotencyKey: keyOfClick() }),
    )
    expect(first).toMatchObject({ status: 'committed', result: { balance: 900 } })
    expect(second).toEqual(first)
    expect(await jobsOn(accountId)).toBe(1)
    expect(await balanceOf(accountId)).toBe(900)
  })

  test('a crowd cannot overdraw an account', async () => {
    const accountId = await openAccount(1050)
    const jobs = await atOnce(30, (index) =>
      system.call('withdraw', { accountId, cents: 100, note: `number ${index}` }),
    )
    expect(tally(jobs)).toEqual({ committed: 10, 'rejected insufficient_funds': 20 })
    expect(jobs.find((job) => job.error).error.detail).toEqual({ available: 50 })
    expect(await balanceOf(accountId)).toBe(50)
  })

  test('equal deposits all count', async () => {
    const accountId = await openAccount(0)
    await atOnce(20, () => system.call('deposit', { accountId, cents: 5 }))
    expect(await balanceOf(accountId)).toBe(100)
  })
})

describe('stays', () => {
  const now = Date.now()
  const day = (ahead: number) => new Date(now + ahead * 86_400_000).toISOString().slice(0, 10)

  async function createRoomType(rooms: number) {
    const id = randomUUID()
    await system.sql`insert into room_types (id, rooms) values (${id}, ${rooms})`
    return id
  }

  function book(roomType: string, checkIn: string, nights: number, guest = 'Ada') {
    return system.call('book', { roomType, checkIn, nights, guest })
  }

  /** Each night that has a stock row or a booking, with the bookings counted afresh. */
  async function auditNights(roomType: string) {
    const rows = await system.sql`
    with sold as (
      select check_in + n as night, count(*)::int as sold
      from bookings, generate_series(0, nights - 1) n where room_type = ${roomType} group by 1
    )
    select night::text, sold, rooms_left as left
    from sold full join (select * from stock where room_type = ${roomType}) stock using (night)
    order by night`
    return [...rows]
  }

  test('150 buyers of 100 rooms end as 100 committed, 50 sold out and no stock', async () => {
    const jobs = await atOnce(150, (index) => book('double', day(10), 1, `guest ${index}`))
    expect(tally(jobs)).toEqual({ committed: 100, 'rejected sold_out': 50 })
    expect(await auditNights('double')).toEqual([{ night: day(10), sold: 100, left: 0 }])

    const bookings = await system.sql`select id from bookings where room_type = 'double'`
    const promised = jobs.flatMap((job) => job.result?.bookingId ?? [])
    expect(bookings.map(({ id }) => id).sort()).toEqual(promised.sort())
  })

  test('overlapping stays never oversell a night', async () => {
    const roomType = await createRoomType(12)
    const random = seededRandom(4)
    const jobs = await fromClients(32, 120, () =>
      book(roomType, day(10 + random(8)), 1 + random(4)),
    )
    expect(Object.keys(tally(jobs)).sort()).toEqual(['committed', 'rejected sold_out'])

    const nights = await auditNights(roomType)
    for (const { sold, left } of nights) {
      expect(sold).toBeLessThanOrEqual(12)
      expect(left).toBe(12 - sold)
    }
    // Nor was anyone turned away from a night that had a room.
    const full = nights.filter(({ left }) => left === 0).map(({ night }) => night)
    const blamed = jobs.flatMap((job) => job.error?.detail.nights ?? [])
    expect(full).toEqual(expect.arrayContaining(blamed))
  })
})

describe('likes', () => {
  async function createPost() {
    const id = randomUUID()
    await system.sql`insert into posts (id) values (${id})`
    return id
  }

  async function stateOf(id: string) {
    const [{ likes }] = await system.sql`select likes from posts where id = ${id}`
    const rows = await system.sql`select user_id from post_likes where post_id = ${id}`
    return { likes, users: rows.map((row) => row.user_id).sort() }
  }

  test('a post with 1 like has 101 after 100 likes from 32 concurrent clients', async () => {
    expect((await system.get('/posts/hello')).body).toEqual({ id: 'hello', likes: 1 })
    const jobs = await fromClients(32, 100, () => system.call('like', { postId: 'hello' }))
    expect(jobs.map((job) => job.result.likes).sort((a, b) => a - b)).toEqual(range(100, 2))
    expect((await stateOf('hello')).likes).toBe(101)
    expect((await system.get('/posts/hello')).body.likes).toBe(101)
  })

  test('a user who likes a post 20 times at once counts once', async () => {
    const postId = await createPost()
    const jobs = await atOnce(20, () =>
      system.call('setLike', { postId, liked: true }, { user: 'bob' }),
    )
    for (const job of jobs) expect(job.result).toEqual({ liked: true, likes: 1 })
    expect(await stateOf(postId)).toEqual({ likes: 1, users: ['bob'] })
  })

  test('each user’s last word stands, however fast they change their mind', async () => {
    const postId = await createPost()
    const random = seededRandom(3)
    const wishes = range(10).map(() => range(6).map(() => random(2) === 1))
    await atOnce(wishes.length, async (index) => {
      const options = { user: `user-${index}` }
      const jobs = []
      for (const liked of wishes[index]) {
        jobs.push(await system.submit('setLike', { postId, liked }, options))
      }
      await Promise.all(jobs.map((job) => system.outcome(job, options)))
    })
    const users = wishes.flatMap((wish, index) => (wish.at(-1) ? [`user-${index}`] : []))
    expect(await stateOf(postId)).toEqual({ likes: users.length, users })
  })
})

describe('rooms', () => {
  const { newDiner, openRoom } = dinersOn(system)

  test('of ten who join at once, four get in', async () => {
    const { roomId, host } = await openRoom(0)
    const jobs = await atOnce(10, (index) =>
      newDiner(roomId).call('joinRoom', { name: `D${index}` }),
    )

    expect(tally(jobs)).toEqual({ committed: 4, 'rejected room_full': 6 })
    const seated = jobs.flatMap(({ result }) => result?.member ?? [])
    const { room, after } = await host.read()
    expect(room.members.map(({ id }) => id).sort()).toEqual(seated.sort())
    expect(after).toBe(4)
  })

  test('an item goes to no more members than its quantity, and an unknown one to nobody', async () => {
    const { host, diners } = await openRoom(4)
    const grab = async (item) => tally(await atOnce(4, (i) => diners[i].call('pickItem', { item })))

    expect(await grab(0)).toEqual({ committed: 3, 'rejected none_left': 1 })
    expect(await grab(1)).toEqual({ committed: 1, 'rejected none_left': 3 })
    expect(await grab(2)).toEqual({ 'rejected unknown_item': 4 })
    expect((await host.read()).room.members.flatMap(({ picks }) => picks).sort()).toEqual([
      0, 0, 0, 1,
    ])
  })

  test('after a scramble each share is exact, and a snapshot plus later events gives the room', async () => {
    const items = range(5).map((index) => ({ name: 'x', price: 999_999_937 - index, quantity: 3 }))
    const { roomId, host, diners } = await openRoom(4, items)
    const random = seededRandom(6)
    const owed = [0, 0, 0, 0]
    const move = async () => {
      const [who, item, sign] = [random(4), random(5), random(3) ? 1 : -1]
      const { status } = await diners[who].call(sign > 0 ? 'pickItem' : 'dropItem', { item })
      if (status === 'committed') owed[who] += sign * items[item].price
    }
    const [, midway] = await Promise.all([atOnce(100, move), move().then(host.read)])

    const ready = await atOnce(4, (index) =>
      diners[index].call('markReady', { ready: true, share: owed[index] }),
    )
    expect(ready.map(({ result }) => result.share)).toEqual(owed)
    expect(Math.max(...owed)).toBeGreaterThan(2 ** 31)

    const end = await host.read()
    const headers = { 'x-diner-secret': randomUUID() }
    const client = createClient({ url: system.apis[0].url, headers })
    for await (const event of client.watch(`room:${roomId}`, { after: midway.after })) {
      evolve(midway.room, event)
      if (event.id === end.after) break
    }
    expect(midway.room).toEqual(end.room)
  })
})
