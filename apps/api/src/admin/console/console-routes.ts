// Serves the console. Its pages are plain HTML. A form posts an action, which redirects to a page
// that says what was done. The script adds only charts and live updates.

import { type Problem, ProblemError } from '@inturn/client'
import { type Gateway, type Operator, postgresDown } from '@inturn/core'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { problemFor } from '../../problems.ts'
import { actorOf } from '../actor.ts'
import { isReadOnly } from '../admin-guard.ts'
import { serveAssets } from './assets.ts'
import { html } from './html.ts'
import { pagePolicy, renderPage } from './layout.ts'
import { Links, type Query } from './links.ts'
import type { ActionResult, Page, PageContext, View } from './page.ts'
import { pages } from './pages.ts'
import { callout, pageHeading } from './parts.ts'

interface ConsoleOptions {
  gateway: Gateway
  operator: Operator
  homeOf(request: FastifyRequest): string
}

const hidden = { schema: { hide: true } }
/** These parameters of `/admin` lead to other pages, as in `/admin?key=account:7`. */
const pageOfParameter = { search: 'search', job: 'job', key: 'key', by: 'keys' }
const maxFormBytes = 65_536
/** A form that is sent again within this time of its answer is taken for a double click. */
const repeatWithinMs = 30_000

export async function consoleRoutes(
  server: FastifyInstance,
  { gateway, operator, homeOf }: ConsoleOptions,
): Promise<void> {
  const assetsVersion = await serveAssets(server, pages)

  const contextOf = (request: FastifyRequest, path: string): PageContext => {
    const query = queryOf(request)
    const links = new Links(homeOf(request), isReadOnly(request), path, query)
    return { operator, gateway, request, links, query, actor: actorOf(request, 'console') }
  }
  const send = (reply: FastifyReply, view: View, links: Links, current?: Page): FastifyReply => {
    const notice = takeNotice(reply, links)
    return reply
      .code(view.status ?? 200)
      .type('text/html; charset=utf-8')
      .header('content-security-policy', pagePolicy)
      .send(renderPage(view, { links, pages, current, assetsVersion, notice }))
  }
  const show = async (reply: FastifyReply, page: Page, path: string): Promise<FastifyReply> => {
    const context = contextOf(reply.request, path)
    const view = await page.render(context)
    if ('redirect' in view) return reply.redirect(view.redirect, 303)
    return send(reply, view, context.links, page)
  }

  server.setErrorHandler((error, request, reply) => {
    const links = new Links(homeOf(request), isReadOnly(request))
    return send(reply, problemView(problemFor(error, request, gateway), request, links), links)
  })
  server.addContentTypeParser(
    'application/x-www-form-urlencoded',
    { parseAs: 'string', bodyLimit: maxFormBytes },
    async (_: FastifyRequest, body: string) => Object.fromEntries(new URLSearchParams(body)),
  )

  server.get('/', hidden, (request, reply) => {
    const query = queryOf(request)
    const [, name] = Object.entries(pageOfParameter).find(([given]) => given in query) ?? []
    return show(reply, pages.find((page) => page.name === name) ?? pages[0], '')
  })
  server.get('/ui/*', hidden, () => {
    throw new ProblemError('not_found', 'The console has no such page.')
  })

  const recent = new Map<string, Promise<ActionResult>>()
  for (const page of pages) {
    const path = `/ui/${page.name}`
    server.get(path, hidden, (_, reply) => show(reply, page, path))
    for (const [name, act] of Object.entries(page.actions ?? {})) {
      server.post(`/actions/${name}`, hidden, async (request, reply) => {
        const context = contextOf(request, '')
        const { done, to } = await onlyOnce(recent, request, () => act(context))
        setNotice(reply, context.links, done)
        return reply.redirect(to ?? backOf(request, context.links), 303)
      })
    }
  }
}

function formOf(request: FastifyRequest): Query {
  return (request.body ?? {}) as Query
}

function queryOf(request: FastifyRequest): Query {
  const { _back, _view, ...fields } = formOf(request)
  const entries = Object.entries({ ...(request.query as object), ...fields })
  const repeated = entries.find(([, value]) => typeof value !== 'string')
  if (repeated) {
    throw new ProblemError('invalid_request', `The parameter ${repeated[0]} is given twice.`)
  }
  return Object.fromEntries(entries.filter(([, value]) => value !== ''))
}

/** Returns the page that had the form. Anything but a page of the console leads to its first page. */
function backOf(request: FastifyRequest, links: Links): string {
  const { _back = '' } = formOf(request)
  return links.home + (/^(\/ui\/[\w-]+)?(\?[!-~]*)?$/.test(_back) ? _back : '')
}

/** Runs an action, unless the same form of the same rendering of a page has just been sent. */
function onlyOnce(
  recent: Map<string, Promise<ActionResult>>,
  request: FastifyRequest,
  act: () => Promise<ActionResult>,
): Promise<ActionResult> {
  const form = formOf(request)
  if (!form._view) return act()
  const id = JSON.stringify([request.url, form])
  const known = recent.get(id)
  if (known) return known
  const result = act()
  recent.set(id, result)
  const forget = (): void => void recent.delete(id)
  result.then(() => setTimeout(forget, repeatWithinMs).unref(), forget)
  return result
}

// A short-lived cookie carries the notice across the redirect. In the URL, it would return with
// every reload, and anyone could write one into a link.
const noticeCookie = 'inturn_notice'
/** Browsers drop a cookie of over 4 096 bytes. */
const maxNoticeCharacters = 600

function setNotice(reply: FastifyReply, links: Links, text: string): void {
  const short = text.length > maxNoticeCharacters ? `${text.slice(0, maxNoticeCharacters)}…` : text
  const value = Buffer.from(short).toString('base64url')
  const attributes = `Path=${links.home}; Max-Age=${text ? 30 : 0}; HttpOnly; SameSite=Strict`
  reply.header('set-cookie', `${noticeCookie}=${value}; ${attributes}`)
}

function takeNotice(reply: FastifyReply, links: Links): string | undefined {
  const { cookie = '', 'inturn-live-update': isUpdate } = reply.request.headers
  const value = new RegExp(`(?:^|; )${noticeCookie}=([\\w-]+)`).exec(cookie)?.[1]
  // The notice is not for a live update, which may come from another tab.
  if (!value || isUpdate) return undefined
  setNotice(reply, links, '')
  return Buffer.from(value, 'base64url').toString()
}

function problemView(problem: Problem, request: FastifyRequest, links: Links): View {
  const { status, title, detail } = problem
  const isAction = request.method === 'POST'
  const outcome = status < 500 ? 'Nothing was changed' : 'The change may or may not have been made'
  const notice =
    !isAction && detail.startsWith(postgresDown)
      ? callout('bad', 'Postgres is down', 'The API cannot reach it. This page keeps trying.')
      : callout('bad', isAction ? outcome : title, detail)
  const back = html`<a class="button" href="${backOf(request, links)}">${isAction ? 'Go back' : 'Go to the overview'}</a>`
  return {
    title,
    status,
    body: html`${pageHeading(isAction ? 'The action failed' : 'This page cannot be shown')}${notice}<p>${back}</p>`,
    // A page that failed for a passing reason keeps trying, and so recovers by itself.
    ...((isAction || status < 500) && { refreshMs: false }),
  }
}
