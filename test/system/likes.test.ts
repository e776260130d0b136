import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { atOnce, fromClients, range, seededRandom, tally } from '../support/crowd.ts'
import { shareSystem } from '../support/system.ts'

const system = shareSystem({ app: 'examples/likes/app.ts' })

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

test('a request with no x-user header is the guest’s', async () => {
  const postId = await createPost()
  await system.call('setLike', { postId, liked: true })
  expect(await stateOf(postId)).toEqual({ likes: 1, users: ['guest'] })
})

test('an unknown post is refused, and reads as 404', async () => {
  const jobs = [
    await system.call('like', { postId: 'nothing' }),
    await system.call('setLike', { postId: 'nothing', liked: true }),
  ]
  expect(tally(jobs)).toEqual({ 'rejected not_found': 2 })
  expect((await system.get('/posts/nothing')).status).toBe(404)
  expect((await system.get('/posts/a%00b')).status).toBe(404)
})
