import { type Problem, ProblemError } from '@inturn/client'
import { type Gateway, isJobId, type JobQuery, type KeyQuery, type Operator } from '@inturn/core'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { problemFor } from '../../problems.ts'
import { isReadOnly } from '../admin-guard.ts'
import { html } from './html.ts'
import { jobView } from './job-view.ts'
import { keyView } from './key-view.ts'
import { pagePolicy, renderPage, type View } from './layout.ts'
import { type Action, Links } from './links.ts'
import { linesView, overview } from './overview.ts'
import { callout } from './parts.ts'

/** The query as the page's own links send it. The `Operator` refuses values of any other form. */
type Query = Pick<JobQuery, 'key' | 'status' | 'cursor'> &
  Pick<KeyQuery, 'by'> & { job?: string; search?: string }

interface PageOptions {
  gateway: Gateway
  operator: Operator
  homeOf(request: FastifyRequest): string
}

/** Serves the keys page. It is plain HTML, and its forms post an action and redirect back to it. */
export async function pageRoutes(
  server: FastifyInstance,
  { gateway, operator, homeOf }: PageOptions,
): Promise<void> {
  const linksFor = (request: FastifyRequest): Links =>
    new Links(homeOf(request), isReadOnly(request))
  const hidden = { schema: { hide: true } }
  const show = (reply: FastifyReply, view: View): FastifyReply =>
    reply
      .type('text/html; charset=utf-8')
      .header('content-security-policy', pagePolicy)
      .send(renderPage(view, linksFor(reply.request)))

  server.setErrorHandler((error, request, reply) => {
    const problem = problemFor(error, request, gateway)
    return show(reply.code(problem.status), problemView(problem, request.method, linksFor(request)))
  })

  server.get<{ Querystring: Query }>('/', hidden, async (request, reply) => {
    const links = linksFor(request)
    const { search, job, key, status, by, cursor } = request.query
    if (search !== undefined) return reply.redirect(links.page(await find(search, operator)), 303)
    if (job !== undefined) return show(reply, jobView(await operator.job(job), links))
    if (key !== undefined) {
      return show(reply, await keyView(operator, links, { key, status, cursor }))
    }
    if (by !== undefined) return show(reply, await linesView(operator, links, { by, cursor }))
    return show(reply, await overview(operator, links))
  })

  // Each action returns the id of the job to show afterwards, unless the request names a key.
  const actions: Record<Action, (key: string, job: string) => Promise<string | undefined>> = {
    pause: (key) => operator.pause(key).then(() => undefined),
    resume: (key) => operator.resume(key).then(() => undefined),
    cancel: async (_, job) => (await operator.cancel(job)).id,
    retry: async (_, job) => (await operator.retry(job)).job.id,
  }
  for (const [name, act] of Object.entries(actions)) {
    server.post<{ Querystring: Query }>(`/actions/${name}`, hidden, async (request, reply) => {
      const { key = '', job = '' } = request.query
      const changed = await act(key, job)
      return reply.redirect(linksFor(request).page(key ? { key } : { job: changed }), 303)
    })
  }
}

/**
 * Resolves a search. Text that looks like a job id is treated as a key only if no job has that id
 * and some job has that key.
 */
async function find(
  search: string,
  operator: Operator,
): Promise<{ job: string } | { key: string }> {
  const text = String(search).trim()
  if (!isJobId(text)) return { key: text }
  try {
    return { job: (await operator.job(text)).id }
  } catch (error) {
    const isUnknown = error instanceof ProblemError && error.code === 'unknown_job'
    if (isUnknown && (await operator.jobs({ key: text, limit: 1 })).jobs[0]) return { key: text }
    throw error
  }
}

function problemView({ status, code, title, detail }: Problem, method: string, links: Links): View {
  const notice =
    code === 'unavailable'
      ? callout('bad', 'Postgres does not answer', 'It is down or overloaded. Try again.')
      : callout('bad', method === 'POST' && status < 500 ? 'Nothing was changed' : title, detail)
  return { title, body: html`${notice}<p><a href="${links.home}">Back to the keys</a></p>` }
}
