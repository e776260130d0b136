import { setTimeout as sleep } from 'node:timers/promises'
import { TransactionRollbackError } from 'drizzle-orm'
import type { Routes } from 'inturn/api'
import type { Input } from '../history.ts'
import { receipts } from './tables.ts'

interface Posted {
  Body: { mutation: string; input: Input; rollsBack: boolean; delayMs?: number }
}

/** Submits a job in a transaction of the app's own. The receipt shows whether that committed. */
export const routes: Routes = async (server, { db, inturn }) => {
  server.post<Posted>('/transactions', async ({ body }, reply) => {
    const { mutation, input, rollsBack, delayMs } = body
    try {
      const id = await db.transaction(async (tx) => {
        await tx.insert(receipts).values({ label: input.label })
        const ticket = await inturn.submit(mutation, input, { tx, delayMs })
        await sleep(input.cents)
        if (rollsBack) tx.rollback()
        return ticket.id
      })
      return reply.code(202).send({ id, status: 'pending', attempts: 0 })
    } catch (error) {
      if (error instanceof TransactionRollbackError) {
        return reply.code(409).send({ code: 'rolled_back' })
      }
      const { status = 503, code = 'unavailable' } = error as { status?: number; code?: string }
      return reply.code(status).send({ code })
    }
  })
}
