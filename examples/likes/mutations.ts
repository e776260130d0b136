import { and, eq } from 'drizzle-orm'
import { mutation, reject } from 'inturn'
import { z } from 'zod'
import { postLikes, posts } from './tables.ts'

export const postId = z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -')

/** A plain counter: every job counts, whoever sent it. */
export const like = mutation({
  input: z.object({ postId }),
  key: ({ postId }) => `post:${postId}`,
  async run({ postId }, { tx }) {
    const [post] = await tx.select().from(posts).where(eq(posts.id, postId))
    if (!post) return reject('unknown_post')
    const likes = post.likes + 1
    await tx.update(posts).set({ likes }).where(eq(posts.id, postId))
    return { likes }
  },
})

/**
 * One like per user and post. The input says what should be, so sending it twice does no harm.
 * It has no `dedupeWindowMs`: like, unlike, like would lose its last step as a repeat.
 */
export const setLike = mutation({
  input: z.object({ postId, liked: z.boolean() }),
  key: ({ postId }) => `post:${postId}`,
  async run({ postId, liked }, { tx, job }) {
    const [post] = await tx.select().from(posts).where(eq(posts.id, postId))
    if (!post) return reject('unknown_post')

    const userId = job.caller.id
    const mine = and(eq(postLikes.postId, postId), eq(postLikes.userId, userId))
    const likedBefore = (await tx.$count(postLikes, mine)) > 0
    if (liked === likedBefore) return { liked, likes: post.likes }

    if (liked) await tx.insert(postLikes).values({ postId, userId })
    else await tx.delete(postLikes).where(mine)
    const likes = post.likes + (liked ? 1 : -1)
    await tx.update(posts).set({ likes }).where(eq(posts.id, postId))
    return { liked, likes }
  },
})
