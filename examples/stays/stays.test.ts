import { randomUUID } from 'node:crypto'
import { tally } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { eq } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app, { routes } from './app.ts'
import { addDays } from './stay.ts'
import { bookings, roomTypes, stock } from './tables.ts'

const stays = await startTestApp({ app, routes })
afterAll(() => stays.close())
const url = await stays.listen()
const http = createHttp(() => [url])

const today = new Date()
const day = (ahead: number) => addDays(today, ahead)

async function createRoomType(rooms: number) {
  const id = randomUUID()
  await stays.db.insert(roomTypes).values({ id, rooms })
  return id
}

function book(roomType: string, checkIn: string, nights: number) {
  return stays.call('book', { roomType, checkIn, nights, guest: 'Ada' })
}

async function rowsOf(roomType: string) {
  return {
    bookings: await stays.db.select().from(bookings).where(eq(bookings.roomType, roomType)),
    stock: await stays.db.select().from(stock).where(eq(stock.roomType, roomType)),
  }
}

test('a stay with one full night takes none of its nights', async () => {
  await book('suite', day(11), 1)
  expect(await book('suite', day(10), 3)).toMatchObject({
    keys: [10, 11, 12].map((ahead) => `stock:suite:${day(ahead)}`),
    error: { code: 'sold_out', detail: { nights: [day(11)] } },
  })
  expect(await rowsOf('suite')).toMatchObject({
    bookings: [{ checkIn: day(11), nights: 1 }],
    stock: [{ night: day(11), roomsLeft: 0 }],
  })
})

test('the stock route shows booked and untouched nights', async () => {
  const roomType = await createRoomType(3)
  await book(roomType, day(10), 1)
  const { body } = await http.get(`/stock?roomType=${roomType}&checkIn=${day(10)}&nights=2`)
  expect(body).toEqual([
    { roomType, night: day(10), roomsLeft: 2 },
    { roomType, night: day(11), roomsLeft: 3 },
  ])
  expect((await http.get(`/stock?roomType=tent&checkIn=${day(10)}&nights=1`)).status).toBe(404)
  expect((await http.get('/stock?roomType=suite&checkIn=soon&nights=1')).status).toBe(400)
})

test('past and far-off dates, and unknown room types, are refused', async () => {
  const roomType = await createRoomType(3)
  const jobs = [
    await book(roomType, day(-1), 2),
    await book(roomType, day(740), 1),
    await book('tent', day(10), 1),
  ]
  expect(tally(jobs)).toEqual({ 'rejected not_on_sale': 2, 'rejected unknown_room_type': 1 })
  expect(await rowsOf(roomType)).toEqual({ bookings: [], stock: [] })
})

test.each([
  ['checkIn', '2031-02-30'],
  ['checkIn', '9999-12-31'],
  ['nights', 0],
  ['nights', 31],
])('a %s of %j is a 400 that names the field', async (field, value) => {
  const input = { roomType: 'suite', checkIn: day(10), nights: 1, guest: 'Ada', [field]: value }
  const reply = await http.post('/mutations/book', input)
  expect(reply).toMatchObject({ status: 400, body: { errors: [{ field }] } })
})
