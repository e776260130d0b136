import type { Routes } from 'inturn/api'
import { z } from 'zod'
import { readStock, stay } from './stay.ts'

const query = stay.extend({ nights: z.coerce.number().pipe(stay.shape.nights) })

export const routes: Routes = async (server, { db }) => {
  server.get('/stock', async (request, reply) => {
    const { data, error } = query.safeParse(request.query)
    if (error) return reply.code(400).send({ detail: z.prettifyError(error) })
    return (await readStock(db, data)) ?? reply.callNotFound()
  })
}
