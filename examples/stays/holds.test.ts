import { randomUUID } from 'node:crypto'
import { atOnce } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { eq } from 'drizzle-orm'
import { startTestApp, type TestApp } from 'inturn/testing'
import { expect, test } from 'vitest'
import app from './app.ts'
import { addDays } from './stay.ts'
import { bookings, stock } from './tables.ts'

const minutes = 60_000
const checkIn = addDays(new Date(), 10)
const suite = { roomType: 'suite', checkIn, nights: 2, guest: 'Ada' }

async function roomsLeft({ db }: TestApp) {
  return (await db.select().from(stock)).map((night) => night.roomsLeft)
}

test('a hold keeps its nights for ten minutes, and then they are on sale again', async () => {
  await using stays = await startTestApp({ app })
  const { result: held } = await stays.call('hold', suite)

  await stays.fastForward(9 * minutes)
  expect((await stays.call('book', suite)).error.code).toBe('sold_out')

  await stays.fastForward(1 * minutes)
  expect(await roomsLeft(stays)).toEqual([1, 1])
  expect((await stays.call('pay', held)).error.code).toBe('hold_released')
  expect((await stays.call('book', suite)).status).toBe('committed')
})

test('a hold that is paid stays, and is paid once however its id is spelled', async () => {
  await using stays = await startTestApp({ app })
  const { bookingId } = (await stays.call('hold', suite)).result

  expect(await stays.call('pay', { bookingId: bookingId.toUpperCase() })).toMatchObject({
    status: 'committed',
    keys: [`booking:${bookingId}`],
  })
  expect((await stays.call('pay', { bookingId })).error.code).toBe('already_paid')
  expect((await stays.call('pay', { bookingId: randomUUID() })).error.code).toBe('unknown_booking')

  await stays.fastForward(10 * minutes)
  expect((await stays.jobs()).at(-1)).toMatchObject({
    mutation: 'release',
    result: { released: false },
  })
  expect(await roomsLeft(stays)).toEqual([0, 0])
})

test('a hold that is refused releases nothing later, and no caller can release one', async () => {
  await using stays = await startTestApp({ app })
  const { result: booked } = await stays.call('book', suite)
  expect((await stays.call('hold', suite)).error.code).toBe('sold_out')
  await stays.fastForward(10 * minutes)
  expect((await stays.jobs()).map(({ mutation }) => mutation)).toEqual(['book', 'hold'])

  const url = await stays.listen()
  const reply = await createHttp(() => [url]).post('/mutations/release', { ...suite, ...booked })
  expect(reply.status).toBe(404)
})

test('when payments race releases, each hold has exactly one winner', async () => {
  await using stays = await startTestApp({ app })
  // A night each, so that the releases run side by side too.
  const holds = await atOnce(30, async (index) => {
    const stay = { roomType: 'suite', checkIn: addDays(checkIn, index), nights: 1 }
    return { ...stay, ...(await stays.call('hold', { ...stay, guest: 'Ada' })).result }
  })

  const races = await atOnce(holds.length, async (index) => {
    const pay = () => stays.call('pay', { bookingId: holds[index].bookingId })
    const release = () => stays.call('release', holds[index])
    return index % 2
      ? await Promise.all([pay(), release()])
      : (await Promise.all([release(), pay()])).reverse()
  })
  await stays.fastForward(10 * minutes)

  for (const [index, [payment, release]] of races.entries()) {
    const isPaid = payment.status === 'committed'
    const { bookingId, checkIn } = holds[index]
    const [booking] = await stays.db.select().from(bookings).where(eq(bookings.id, bookingId))
    const [night] = await stays.db.select().from(stock).where(eq(stock.night, checkIn))
    expect([release.result.released, booking.status, night.roomsLeft]).toEqual(
      isPaid ? [false, 'paid', 0] : [true, 'released', 1],
    )
  }
  expect(new Set(races.map(([payment]) => payment.status)).size).toBe(2)
})
