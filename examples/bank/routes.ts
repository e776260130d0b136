import { eq } from 'drizzle-orm'
import type { Routes } from 'inturn/api'
import { accountId } from './mutations.ts'
import { accounts } from './tables.ts'

export const routes: Routes = async (server, { db }) => {
  server.get<{ Params: { id: string } }>('/accounts/:id', async ({ params: { id } }, reply) => {
    if (!accountId.safeParse(id).success) return reply.callNotFound()
    const [account] = await db.select().from(accounts).where(eq(accounts.id, id))
    return account ?? reply.callNotFound()
  })
}
