import { createBullBoard } from '@bull-board/api'
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter'
import type { BaseAdapter } from '@bull-board/api/dist/queueAdapters/base.js'
import type { AppJob, AppQueue, UIConfig } from '@bull-board/api/typings/app'
import { FastifyAdapter } from '@bull-board/fastify'
import { ProblemError } from '@inturn/client'
import type { Gateway, Operator } from '@inturn/core'
import { describeError, isUnreachable } from '@inturn/db'
import type { FastifyError, FastifyInstance, FastifyRequest } from 'fastify'
import { actorOf } from '../admin/actor.ts'
import { isReadOnly } from '../admin/admin-guard.ts'
import { publicPathOf } from '../paths.ts'
import { JobsAdapter, withRetryOnlyIfFailed } from './jobs-adapter.ts'
import { drawableError, postgresIsDown, runOnRedis, warningScript, warningsOf } from './outages.ts'
import { checkQuery, reasonToRefuse } from './refusals.ts'

const contentSecurityPolicy =
  "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'"

interface BoardRoutesOptions {
  gateway: Gateway
  operator: Operator
  /** The path of the console. If it is relative, it starts from the board of jobs. */
  home: string
  basePath: string
}

/**
 * Serves Bull Board twice: for jobs, and under `/turns` for BullMQ's turns. Its front page adds up
 * all its queues, so on one board the turns would count as jobs.
 */
export async function boardRoutes(
  server: FastifyInstance,
  { gateway, operator, home, basePath }: BoardRoutesOptions,
): Promise<void> {
  const { stores } = gateway
  await server.register(async (scope) => {
    scope.addHook('preSerialization', async (_request, _reply, body: Reply) => {
      for (const queue of body.queues ?? []) queue.jobs = queue.jobs.map(withRetryOnlyIfFailed)
      return body.job ? { ...body, job: withRetryOnlyIfFailed(body.job) } : body
    })
    const jobsFor: QueueFor = (request) =>
      new JobsAdapter(stores, operator, home, request && actorOf(request, 'board'))
    await serveBoard(scope, gateway, basePath, jobsFor, {
      boardTitle: 'inturn',
      miscLinks: [
        { text: 'Console', url: home },
        { text: 'Turns', url: 'turns/' },
      ],
    })
  })

  await server.register(
    async (scope) => {
      // BullMQ's own reads would wait for as long as Redis does not answer.
      scope.addHook('preHandler', async ({ routeOptions }) => {
        if (/\/turns\/api\//.test(routeOptions.url ?? '')) {
          await runOnRedis(stores, (client) => client.ping())
        }
      })
      const description = 'A turn tells a worker which keys have jobs to run. It is not a job.'
      const turns = new TurnsAdapter(stores.turns.queue, { readOnlyMode: true, description })
      await serveBoard(scope, gateway, basePath, () => turns, {
        boardTitle: 'inturn turns',
        miscLinks: [
          { text: 'Console', url: home.startsWith('/') ? home : `../${home}` },
          { text: 'Jobs', url: '../' },
        ],
      })
    },
    { prefix: '/turns' },
  )
}

class TurnsAdapter extends BullMQAdapter {
  /** A turn's id is a number. Any other id could name one of the queue's own Redis keys. */
  override async getJob(id: string): ReturnType<BullMQAdapter['getJob']> {
    return /^\d+$/.test(id) ? await super.getJob(id) : undefined
  }
}

/** The members of Bull Board's replies that are changed before they are sent. */
interface Reply {
  queues?: AppQueue[]
  job?: AppJob
}

/** Returns a board's queue, as it is at startup or for one request. */
type QueueFor = (request?: FastifyRequest) => BaseAdapter

/** Serves one Bull Board. It can retry or cancel one job, and refuses every other change. */
async function serveBoard(
  server: FastifyInstance,
  gateway: Gateway,
  basePath: string,
  queueFor: QueueFor,
  uiConfig: UIConfig,
): Promise<void> {
  server.addHook('onRequest', async (request, reply) => {
    reply.header('content-security-policy', contentSecurityPolicy)
    const reason = reasonToRefuse(request)
    if (reason) return reply.code(405).send(errorToast('Refused', reason))
    // A page opens whatever its query is, and then shows the refusal of its own request.
    if (/\/api\/(queues|job-schedulers)/.test(request.routeOptions.url ?? '')) checkQuery(request)
  })
  server.addHook('preSerialization', async (request, reply, body: Reply) => {
    if (reply.statusCode >= 400) return drawableError(request.routeOptions.url ?? '', body)
    if (!isReadOnly(request) || !body.queues) return body
    // Bull Board draws a queue's buttons unless its list of queues says that it is read-only.
    const readOnly = { readOnlyMode: true, allowRetries: false, allowCompletedRetries: false }
    return { ...body, queues: body.queues.map((listed) => ({ ...listed, ...readOnly })) }
  })
  server.addHook('onSend', async (_request, reply, body) => {
    const isPage = String(reply.getHeader('content-type')).startsWith('text/html')
    return isPage && typeof body === 'string' ? adaptPage(body) : body
  })

  const hidden = { schema: { hide: true } }
  server.get('/warnings', hidden, () => warningsOf(gateway.stores))
  server.get('/warnings.js', hidden, (_request, reply) =>
    reply.type('text/javascript; charset=utf-8').send(warningScript),
  )

  const serverAdapter = new FastifyAdapter()
  const publicPath = publicPathOf(server, basePath)
  // The base path and the queue can differ between requests. Setting them on the shared adapter is
  // safe, because the handler runs in the same tick as this hook.
  server.addHook('preHandler', (request, _reply, done) => {
    const queue = queueFor(request)
    serverAdapter.setBasePath(publicPath(request)).setQueues(new Map([[queue.getName(), queue]]))
    done()
  })
  createBullBoard({
    queues: [queueFor()],
    serverAdapter,
    options: { uiConfig: { ...uiConfig, hideDocsLink: true, showWorkers: false } },
  })
  serverAdapter.setErrorHandler((thrown) => {
    const { status, message } = explain(thrown, gateway)
    return { status, body: errorToast(status < 500 ? 'Refused' : 'Failed', message) } as never
  })
  await server.register(serverAdapter.registerPlugin())
}

/** Removes the page's link to a font service, and adds the script that shows outages. */
function adaptPage(page: string): string {
  return page
    .replace(/<link href="https:[^>]*>/g, '')
    .replace('</body>', '<script defer src="warnings.js"></script></body>')
}

function explain(thrown: Error, gateway: Gateway): { status: number; message: string } {
  if (thrown instanceof ProblemError) return thrown
  const error = gateway.toProblem(thrown)
  if (!(error instanceof ProblemError)) {
    return { status: (error as FastifyError).statusCode ?? 500, message: describeError(error) }
  }
  // The gateway's own message is meant for a caller who has submitted a job.
  const message = isUnreachable(thrown) ? postgresIsDown : 'Postgres did not answer in time.'
  return { status: error.status, message }
}

/**
 * Builds an error that Bull Board shows as a toast. Bull Board's types expect a translation key
 * here, so the caller has to cast it.
 */
function errorToast(title: string, message: string): object {
  return { error: title, message }
}
