import { eq } from 'drizzle-orm'
import type { Routes } from 'inturn/api'
import { servePage } from '../pages/serve-page.ts'
import { authenticateDiner } from './diners.ts'
import { roomId } from './mutations.ts'
import { rooms } from './tables.ts'

export const routes: Routes = async (server, { inturn }) => {
  await servePage(server, '/rooms', new URL('page/order', import.meta.url))
  // A damaged link gets the page too, which explains it.
  await servePage(server, '/rooms/*', new URL('page/room', import.meta.url))

  // Whoever has a room's link may look on.
  const forAnyone = { config: { public: true } }
  server.get<{ Params: { id: string } }>('/rooms/:id/state', forAnyone, async (request, reply) => {
    const { id } = request.params
    if (!roomId.safeParse(id).success) return reply.callNotFound()
    // The room and the number of its last event, from one moment: watching `after` leaves no gap.
    const { state, after } = await inturn.snapshot(`room:${id}`, (tx) =>
      tx.select().from(rooms).where(eq(rooms.id, id)),
    )
    const [room] = state
    if (!room) return reply.callNotFound()
    reply.header('cache-control', 'no-store')
    return { room, after, you: authenticateDiner(request.headers)?.id }
  })
}
