import { and, eq, inArray } from 'drizzle-orm'
import { resource } from 'inturn'
import { z } from 'zod'
import { postLikes, posts } from './tables.ts'

export const postId = z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -')

const post = resource({ name: 'post', table: posts })

/** A plain counter: every job counts, whoever sent it. */
export const like = post.mutation({
  input: z.object({ postId }),
  on: ({ postId }) => postId,
  apply(post) {
    post.likes += 1
    return { likes: post.likes }
  },
})

/** The same keys, with state from two tables: the count, and which of these callers like the post. */
const postWithFans = resource({
  name: 'post',
  async load(tx, ids, jobs) {
    const rows = await tx.select().from(posts).where(inArray(posts.id, ids)).for('no key update')
    const states = new Map(rows.map(({ id, likes }) => [id, { likes, fans: new Set<string>() }]))
    const callers = jobs.map(({ caller }) => caller.id)
    const theirs = and(inArray(postLikes.postId, ids), inArray(postLikes.userId, callers))
    for (const { postId, userId } of await tx.select().from(postLikes).where(theirs)) {
      states.get(postId)?.fans.add(userId)
    }
    return states
  },
  async save(tx, changed) {
    for (const { id: postId, before, after } of changed) {
      const came = [...after.fans].filter((userId) => !before.fans.has(userId))
      const left = [...before.fans].filter((userId) => !after.fans.has(userId))
      if (came.length > 0) {
        await tx.insert(postLikes).values(came.map((userId) => ({ postId, userId })))
      }
      await tx
        .delete(postLikes)
        .where(and(eq(postLikes.postId, postId), inArray(postLikes.userId, left)))
      await tx.update(posts).set({ likes: after.likes }).where(eq(posts.id, postId))
    }
  },
})

/**
 * One like per user and post. The input says what should be, so sending it twice does no harm.
 * It has no `dedupeWindowMs`: like, unlike, like would lose its last step as a repeat.
 */
export const setLike = postWithFans.mutation({
  input: z.object({ postId, liked: z.boolean() }),
  on: ({ postId }) => postId,
  apply(post, { liked }, { job: { caller } }) {
    if (liked !== post.fans.has(caller.id)) post.likes += liked ? 1 : -1
    if (liked) post.fans.add(caller.id)
    else post.fans.delete(caller.id)
    return { liked, likes: post.likes }
  },
})
