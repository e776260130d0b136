// The two checks in front of `/admin`: a request must carry a token, and must not come from a page
// of another origin. `/metrics` uses the token check too.

import { createHash, timingSafeEqual } from 'node:crypto'
import { ProblemError } from '@inturn/client'
import type { FastifyRequest, onRequestHookHandler } from 'fastify'
import { isSameOrigin } from '../callers/origins.ts'
import { problemOf, sendProblem } from '../problems.ts'

export interface AdminTokens {
  adminToken?: string | undefined
  adminReadToken?: string | undefined
}

const mayChange = new WeakSet<FastifyRequest>()

/** Returns true unless the guard has found the admin token on this request. */
export function isReadOnly(request: FastifyRequest): boolean {
  return !mayChange.has(request)
}

const readOnlyRefusal = problemOf(
  new ProblemError('forbidden', 'The read-only token cannot make changes. Send the admin token.'),
)

/**
 * Requires a token, sent as a Bearer token or as a Basic password. The read-only token allows only
 * GET and HEAD.
 */
export function adminGuard({ adminToken, adminReadToken }: AdminTokens): onRequestHookHandler {
  const [isAdmin, isReader] = [matcherOf(adminToken), matcherOf(adminReadToken)]
  const refusal = problemOf(
    new ProblemError(
      'unauthenticated',
      adminToken || adminReadToken
        ? 'Send the admin token or the read-only one as Authorization: Bearer, or as the password with any user name.'
        : 'This route requires a token, but none is configured. Set INTURN_ADMIN_READ_TOKEN, or the option adminReadToken, and send it as Authorization: Bearer.',
    ),
  )
  return (request, reply, done) => {
    const offered = digest(offeredToken(request.headers.authorization))
    if (isAdmin(offered)) {
      mayChange.add(request)
      return done()
    }
    if (isReader(offered)) {
      if (request.method === 'GET' || request.method === 'HEAD') return done()
      return void sendProblem(reply, readOnlyRefusal)
    }
    // A Basic challenge makes a browser prompt for the token.
    reply.header('www-authenticate', 'Basic realm="inturn admin", charset="UTF-8"')
    sendProblem(reply, refusal)
  }
}

function matcherOf(token: string | undefined): (offered: Buffer) => boolean {
  if (!token) return () => false
  const expected = digest(Buffer.from(token))
  return (offered) => timingSafeEqual(offered, expected)
}

function offeredToken(authorization = ''): Buffer {
  const [, scheme, credentials = ''] = /^(bearer|basic) +(.*)/i.exec(authorization) ?? []
  // Node reads header bytes as Latin-1, so this gives back the bytes that were sent.
  if (scheme?.toLowerCase() !== 'basic') return Buffer.from(credentials, 'latin1')
  const pair = Buffer.from(credentials, 'base64')
  return pair.subarray(pair.indexOf(':') + 1)
}

// All digests have the same length, so comparing them does not reveal the token's length.
function digest(bytes: Buffer): Buffer {
  return createHash('sha256').update(bytes).digest()
}

// Over plain HTTP, a read from another origin carries neither Origin nor Sec-Fetch-Site, so the
// server cannot detect it. These headers stop the browser from letting that page use the reply.
const securityHeaders = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  // With no-referrer, the page's own forms would send a null origin.
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}

const crossOriginRefusal = problemOf(
  new ProblemError('forbidden', 'Pages of other origins may not use /admin. Open it directly.'),
)

/**
 * Refuses requests from pages of other origins. A browser adds stored Basic credentials to any
 * page's request, so the token alone does not prove that the operator sent it.
 */
export const sameOriginOnly: onRequestHookHandler = (request, reply, done) => {
  reply.headers(securityHeaders)
  if (isCrossOrigin(request)) sendProblem(reply, crossOriginRefusal)
  else done()
}

function isCrossOrigin({ headers, host, method }: FastifyRequest): boolean {
  const site = headers['sec-fetch-site']
  if (site === undefined) return headers.origin !== undefined && !isSameOrigin(headers.origin, host)
  // Following a link, such as one in an alert, is allowed: it changes nothing, and only the
  // operator sees the reply.
  const followsLink = method === 'GET' && headers['sec-fetch-dest'] === 'document'
  return site !== 'same-origin' && site !== 'none' && !followsLink
}
