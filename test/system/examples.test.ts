import { expect, test } from 'vitest'
import { tally } from '../support/crowd.ts'
import { startSystem } from '../support/system.ts'

test('the joined app has the tables, mutations, routes and caller of all three examples', async () => {
  await using system = await startSystem({ app: 'examples/app.ts', apis: 1, workers: 1 })
  const checkIn = new Date(Date.now() + 7 * 86_400_000).toISOString().slice(0, 10)
  const jobs = await Promise.all([
    system.call('withdraw', { accountId: 'alice', cents: 100 }),
    system.call('book', { roomType: 'double', checkIn, nights: 1, guest: 'Ada' }),
    // The sample like is hers, so the count falls only if she is known as the caller.
    system.call('setLike', { postId: 'hello', liked: false }, { user: 'alice' }),
  ])
  expect(tally(jobs)).toEqual({ committed: 3 })

  expect((await system.get('/accounts/alice')).body.cents).toBe(900)
  expect((await system.get('/posts/hello')).body.likes).toBe(0)
  const stock = await system.get(`/stock?roomType=double&checkIn=${checkIn}&nights=1`)
  expect(stock.body).toMatchObject([{ roomsLeft: 99 }])
})
