import { and, eq } from 'drizzle-orm'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import type { Sql } from 'postgres'
import { type Guard, type Queries, StaleVersionError } from '../strategies/strategy.ts'

const posts = pgTable('posts', {
  id: text().primaryKey(),
  likes: integer().notNull(),
  version: integer().notNull(),
})

export const firstCount = 1

export const keyOf = (postId: string): string => `post:${postId}`

/** The like of every strategy: read the count, add one, write it back. */
export async function addLike(
  tx: Queries,
  postId: string,
  onRead: () => void,
  guard?: Guard,
): Promise<void> {
  const isThisPost = eq(posts.id, postId)
  const query = tx.select().from(posts).where(isThisPost)
  const [post] = await (guard === 'row lock' ? query.for('update') : query)
  if (!post) throw new Error(`There is no post ${postId}.`)
  onRead()
  const written = await tx
    .update(posts)
    .set({ likes: post.likes + 1, version: post.version + 1 })
    .where(and(isThisPost, guard === 'version' ? eq(posts.version, post.version) : undefined))
    .returning({ id: posts.id })
  if (written.length === 0) throw new StaleVersionError()
}

export async function createPostsTable(sql: Sql): Promise<void> {
  await sql`create table posts (id text primary key, likes int not null, version int not null)`
}

/** Gives its id. */
export async function createPost(sql: Sql): Promise<string> {
  const [{ id }] = await sql<[{ id: string }]>`
    insert into posts values (gen_random_uuid(), ${firstCount}, 0) returning id`
  return id
}

export async function countLikes(sql: Sql, postId: string): Promise<number> {
  const [{ likes }] = await sql<[{ likes: number }]>`select likes from posts where id = ${postId}`
  return likes
}
