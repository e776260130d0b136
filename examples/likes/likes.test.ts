import { tally } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { eq } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app, { routes } from './app.ts'
import { postLikes, posts } from './tables.ts'

const likes = await startTestApp({ app, routes })
afterAll(() => likes.close())
const url = await likes.listen()
const http = createHttp(() => [url])

test('a request with no x-user header is the guest’s', async () => {
  const postId = 'fresh'
  await likes.db.insert(posts).values({ id: postId })
  await http.call('setLike', { postId, liked: true })
  expect((await http.get(`/posts/${postId}`)).body.likes).toBe(1)
  expect(await likes.db.select().from(postLikes).where(eq(postLikes.postId, postId))).toEqual([
    { postId, userId: 'guest' },
  ])
})

test('an unknown post is refused, and reads as 404', async () => {
  const jobs = [
    await likes.call('like', { postId: 'nothing' }),
    await likes.call('setLike', { postId: 'nothing', liked: true }),
  ]
  expect(tally(jobs)).toEqual({ 'rejected not_found': 2 })
  expect((await http.get('/posts/nothing')).status).toBe(404)
  expect((await http.get('/posts/a%00b')).status).toBe(404)
})
