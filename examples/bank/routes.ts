import { eq } from 'drizzle-orm'
import type { Routes } from 'inturn/api'
import { z } from 'zod'
import { accountId } from './account.ts'
import { accounts, topUps } from './tables.ts'

export const routes: Routes = async (server, { db }) => {
  server.get<{ Params: { id: string } }>('/accounts/:id', async ({ params: { id } }, reply) => {
    if (!accountId.safeParse(id).success) return reply.callNotFound()
    const [account] = await db.select().from(accounts).where(eq(accounts.id, id))
    return account ? { id, cents: account.cents } : reply.callNotFound()
  })

  server.get<{ Params: { id: string } }>('/top-ups/:id', async ({ params: { id } }, reply) => {
    if (!z.uuid().safeParse(id).success) return reply.callNotFound()
    const [topUp] = await db.select().from(topUps).where(eq(topUps.id, id))
    return topUp ?? reply.callNotFound()
  })
}
