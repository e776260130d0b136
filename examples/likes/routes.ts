import { eq } from 'drizzle-orm'
import type { Routes } from 'inturn/api'
import { postId } from './mutations.ts'
import { posts } from './tables.ts'

export const routes: Routes = async (server, { db }) => {
  server.get<{ Params: { id: string } }>('/posts/:id', async ({ params: { id } }, reply) => {
    if (!postId.safeParse(id).success) return reply.callNotFound()
    const [post] = await db.select().from(posts).where(eq(posts.id, id))
    return post ?? reply.callNotFound()
  })
}
