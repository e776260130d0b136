// What a page of the console is. Each page is a file of its own, and is listed in pages.ts.

import type { Actor, Gateway, Operator } from '@inturn/core'
import type { FastifyRequest } from 'fastify'
import type { Content } from './html.ts'
import type { Links, Query } from './links.ts'

export interface PageContext {
  operator: Operator
  gateway: Gateway
  request: FastifyRequest
  /** Who is visiting. An action passes this to the operator, which records it. */
  actor: Actor
  links: Links
  /** The URL's parameters, without the empty ones. For an action, also the form's fields. */
  query: Query
}

export interface View {
  title: string
  body: Content
  /** How often the page updates itself. The default is 2 s, and false turns updating off. */
  refreshMs?: number | false
  /** The HTTP status, if it is not 200. */
  status?: number
}

export interface ActionResult {
  /** A sentence that tells the operator what was done. */
  done: string
  /** The page to show next. The default is the page that had the button. */
  to?: string | undefined
}

export type Action = (context: PageContext) => Promise<ActionResult>

export interface Page {
  /** The page is served at `/admin/ui/{name}`. */
  name: string
  /** The label of the page's entry in the navigation, if it has one. */
  label?: string
  /** The name of the page whose entry is marked while this one is open. */
  parent?: string
  render(context: PageContext): Promise<View | { redirect: string }>
  /** Each action is served at `POST /admin/actions/{name}`, and any page may show its button. */
  actions?: Record<string, Action>
  /** CSS that only this page needs. */
  style?: string
}
