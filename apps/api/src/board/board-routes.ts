import { setTimeout } from 'node:timers/promises'
import { createBullBoard } from '@bull-board/api'
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter'
import { FastifyAdapter } from '@bull-board/fastify'
import { ProblemError } from '@inturn/client'
import type { Gateway, Operator, Stores } from '@inturn/core'
import { describeError } from '@inturn/db'
import type { FastifyError, FastifyInstance } from 'fastify'
import { isReadOnly } from '../admin/admin-guard.ts'
import { publicPathOf } from '../paths.ts'
import { JobsAdapter } from './jobs-adapter.ts'
import { reasonToRefuse } from './refusals.ts'

const pingWithinMs = 300
/** A page includes each job's input and outcome, and each of those can be 256 KiB. */
const maxJobsPerPage = 50

// Bull Board's page loads fonts from an outside service, and hangs if that is unreachable. This
// policy blocks the request.
const contentSecurityPolicy =
  "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"

interface BoardOptions {
  gateway: Gateway
  operator: Operator
  /** The path of the keys page. */
  home: string
  basePath: string
}

/**
 * Serves Bull Board. It can retry or cancel one job, and refuses every other change with a reason.
 */
export async function boardRoutes(
  server: FastifyInstance,
  { gateway, operator, home, basePath }: BoardOptions,
): Promise<void> {
  const { stores } = gateway
  server.addHook('onRequest', async (request, reply) => {
    reply.header('content-security-policy', contentSecurityPolicy)
    const reason = reasonToRefuse(request)
    if (reason) return reply.code(405).send(errorToast('Refused', reason))
    const query = request.query as { jobsPerPage?: string }
    if (Number(query.jobsPerPage) > maxJobsPerPage) query.jobsPerPage = String(maxJobsPerPage)
  })
  // Bull Board draws a queue's buttons unless its list of queues says that it is read-only.
  server.addHook('preSerialization', async (request, _reply, payload: { queues?: object[] }) => {
    if (!isReadOnly(request) || !Array.isArray(payload.queues)) return payload
    const readOnly = { readOnlyMode: true, allowRetries: false, allowCompletedRetries: false }
    return { ...payload, queues: payload.queues.map((queue) => ({ ...queue, ...readOnly })) }
  })

  const description =
    'A turn tells a worker which keys have jobs to run. For outcomes, see the jobs queue.'
  const turns = new BullMQAdapter(stores.turns.queue, { readOnlyMode: true, description })
  // Bull Board reads all its queues in one request, so this queue is hidden while Redis does not
  // answer. Otherwise the list of jobs would hang too.
  turns.setVisibilityGuard(() => redisAnswers(stores))
  const serverAdapter = new FastifyAdapter()
  const publicPath = publicPathOf(server, basePath)
  // The base path can differ between requests. Setting it on the shared adapter is safe, because
  // the handler runs in the same tick as this hook.
  server.addHook('preHandler', (request, _reply, done) => {
    serverAdapter.setBasePath(publicPath(request))
    done()
  })
  createBullBoard({
    queues: [new JobsAdapter(stores, operator, home), turns],
    serverAdapter,
    options: {
      uiConfig: {
        boardTitle: 'inturn',
        hideDocsLink: true,
        showWorkers: false,
        miscLinks: [{ text: 'Keys', url: home }],
      },
    },
  })
  serverAdapter.setErrorHandler((thrown) => {
    const error = thrown instanceof ProblemError ? thrown : gateway.toProblem(thrown)
    const status = statusOf(error)
    return {
      status,
      body: errorToast(status < 500 ? 'Refused' : 'Failed', describeError(error)),
    } as never
  })
  await server.register(serverAdapter.registerPlugin())
}

function statusOf(error: Error): number {
  return error instanceof ProblemError ? error.status : ((error as FastifyError).statusCode ?? 500)
}

/**
 * Builds an error that Bull Board shows as a toast. Bull Board's types expect a translation key
 * here, so the caller has to cast it.
 */
function errorToast(title: string, message: string): object {
  return { error: title, message }
}

function redisAnswers({ link }: Stores): Promise<boolean> {
  const ping = link.run((client) => client.ping())
  return Promise.race([
    ping.then(Boolean, () => false),
    setTimeout(pingWithinMs, false, { ref: false }),
  ])
}
