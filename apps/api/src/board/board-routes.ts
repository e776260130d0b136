import { setTimeout } from 'node:timers/promises'
import { createBullBoard } from '@bull-board/api'
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter'
import { FastifyAdapter } from '@bull-board/fastify'
import type { FastifyInstance } from 'fastify'
import { ProblemError } from '#client'
import type { Gateway, Lane, Stores } from '#core'
import { adminGuard } from '../admin-guard.ts'
import { JobsAdapter } from './jobs-adapter.ts'

const pingWithinMs = 300

// Bull Board's page asks a font service for its type, and hangs where that cannot be reached.
const ownFilesOnly =
  "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"

const laneDescriptions: Record<Lane, string> = {
  front: 'A turn sends a worker to some keys. Outcomes are under jobs.',
  back: 'Turns for keys that are known to be hot or slow.',
}

/** Bull Board, read-only, behind the admin token. */
export async function boardRoutes(
  server: FastifyInstance,
  { gateway: { stores }, adminToken }: { gateway: Gateway; adminToken: string },
): Promise<void> {
  server.addHook('onRequest', adminGuard(adminToken))
  server.addHook('onRequest', async (_request, reply) => {
    reply.header('content-security-policy', ownFilesOnly).header('cache-control', 'no-store')
  })
  // Set here, so that the guard also covers paths that do not exist.
  server.setNotFoundHandler(() => {
    throw new ProblemError('not_found', 'The dashboard has no such page.')
  })

  const turns = Object.entries(stores.turns.queues).map(([lane, queue]) => {
    const description = laneDescriptions[lane as Lane]
    const adapter = new BullMQAdapter(queue, { readOnlyMode: true, description })
    // The board reads all its queues in one request, so one that hung would take the jobs with it.
    adapter.setVisibilityGuard(() => redisAnswers(stores))
    return adapter
  })
  const serverAdapter = new FastifyAdapter().setBasePath(server.prefix)
  createBullBoard({
    queues: [new JobsAdapter(stores), ...turns],
    serverAdapter,
    options: { uiConfig: { boardTitle: 'inturn', hideDocsLink: true, showWorkers: false } },
  })
  await server.register(serverAdapter.registerPlugin())
}

function redisAnswers({ link }: Stores): Promise<boolean> {
  const ping = link.run((client) => client.ping())
  return Promise.race([
    ping.then(Boolean, () => false),
    setTimeout(pingWithinMs, false, { ref: false }),
  ])
}
