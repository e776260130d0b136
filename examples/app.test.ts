import { randomUUID } from 'node:crypto'
import { tally } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { createClient } from 'inturn/client'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app, { routes } from './app.ts'

const examples = await startTestApp({ app, routes })
afterAll(() => examples.close())
const url = await examples.listen()
const http = createHttp(() => [url])

test('the joined app has the tables, mutations, routes and caller of the bank, stays and likes', async () => {
  const checkIn = new Date(Date.now() + 7 * 86_400_000).toISOString().slice(0, 10)
  const jobs = await Promise.all([
    http.call('withdraw', { accountId: 'alice', cents: 100 }),
    http.call('book', { roomType: 'double', checkIn, nights: 1, guest: 'Ada' }),
    // The sample like is hers, so the count falls only if she is known as the caller.
    http.call('setLike', { postId: 'hello', liked: false }, { user: 'alice' }),
  ])
  expect(tally(jobs)).toEqual({ committed: 3 })

  expect((await http.get('/accounts/alice')).body.cents).toBe(900)
  expect((await http.get('/posts/hello')).body.likes).toBe(0)
  const stock = await http.get(`/stock?roomType=double&checkIn=${checkIn}&nights=1`)
  expect(stock.body).toMatchObject([{ roomsLeft: 99 }])
})

test('nothing that a room shows lets one act as a member, or watch more than rooms and accounts', async () => {
  const roomId = randomUUID()
  const secret = randomUUID()
  const member = { headers: { 'x-diner-secret': secret } }
  const items = [{ name: 'Stew', price: 9_000, quantity: 1 }]
  await http.call('openRoom', { roomId, title: 'Dinner', items }, member)
  await http.call('joinRoom', { roomId, name: 'Ada' }, member)
  const { body: shown } = await http.get(`/rooms/${roomId}/state`)
  expect(JSON.stringify(shown)).not.toContain(secret)

  const [{ id }] = shown.room.members
  const leave = async (headers) => {
    const options = { headers, waitSeconds: 30 }
    const { body } = await http.post('/mutations/leaveRoom', { roomId }, options)
    return body.code ?? body.error?.code ?? body.status
  }
  expect(await leave({ 'x-user': id })).toBe('unauthenticated')
  expect(await leave({ 'x-user': 'Ada' })).toBe('forbidden')
  expect(await leave({ 'x-diner-secret': id })).toBe('unauthenticated')
  expect(await leave({ 'x-diner-secret': id.replace('diner:', '') })).toBe('not_a_member')
  expect(await leave(member.headers)).toBe('committed')

  expect((await http.get('/keys/post:hello/events', member)).status).toBe(403)
})

test('anyone can watch an account, and sees each change of its balance', async () => {
  await http.call('deposit', { accountId: 'carol', cents: 50 })
  await http.call('withdraw', { accountId: 'carol', cents: 51 })
  await http.call('withdraw', { accountId: 'carol', cents: 20 })
  await http.call('transfer', { from: 'carol', to: 'bob', cents: 5 })
  async function eventsOf(id: string, count: number) {
    const seen: string[] = []
    for await (const { type, data } of createClient({ url: url }).watch(`account:${id}`, {
      after: 0,
    })) {
      if (seen.push(`${type} ${JSON.stringify(data)}`) === count) return seen
    }
  }
  expect(await eventsOf('carol', 3)).toEqual([
    'deposited {"cents":50}',
    'withdrawn {"cents":20}',
    'withdrawn {"cents":5}',
  ])
  expect(await eventsOf('bob', 1)).toEqual(['deposited {"cents":5}'])
})
