import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { atOnce, fromClients, seededRandom, tally } from '../support/crowd.ts'
import { shareSystem } from '../support/system.ts'

const system = shareSystem({ app: 'examples/stays/app.ts' })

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
  const jobs = await fromClients(32, 120, () => book(roomType, day(10 + random(8)), 1 + random(4)))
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

test('a stay with one full night takes none of its nights', async () => {
  await book('suite', day(11), 1)
  expect(await book('suite', day(10), 3)).toMatchObject({
    keys: [10, 11, 12].map((ahead) => `stock:suite:${day(ahead)}`),
    error: { code: 'sold_out', detail: { nights: [day(11)] } },
  })
  expect(await auditNights('suite')).toEqual([{ night: day(11), sold: 1, left: 0 }])
})

test('the stock route shows booked and untouched nights', async () => {
  const roomType = await createRoomType(3)
  await book(roomType, day(10), 1)
  const { body } = await system.get(`/stock?roomType=${roomType}&checkIn=${day(10)}&nights=2`)
  expect(body).toEqual([
    { roomType, night: day(10), roomsLeft: 2 },
    { roomType, night: day(11), roomsLeft: 3 },
  ])
  expect((await system.get(`/stock?roomType=tent&checkIn=${day(10)}&nights=1`)).status).toBe(404)
  expect((await system.get('/stock?roomType=suite&checkIn=soon&nights=1')).status).toBe(400)
})

test('past and far-off dates, and unknown room types, are refused', async () => {
  const roomType = await createRoomType(3)
  const jobs = [
    await book(roomType, day(-1), 2),
    await book(roomType, day(740), 1),
    await book('tent', day(10), 1),
  ]
  expect(tally(jobs)).toEqual({ 'rejected not_on_sale': 2, 'rejected unknown_room_type': 1 })
  expect(await auditNights(roomType)).toEqual([])
})

test.each([
  ['checkIn', '2031-02-30'],
  ['checkIn', '9999-12-31'],
  ['nights', 0],
  ['nights', 31],
])('a %s of %j is a 400 that names the field', async (field, value) => {
  const input = { roomType: 'suite', checkIn: day(10), nights: 1, guest: 'Ada', [field]: value }
  const reply = await system.post('/mutations/book', input)
  expect(reply).toMatchObject({ status: 400, body: { errors: [{ field }] } })
})
