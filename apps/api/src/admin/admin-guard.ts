import { createHash, timingSafeEqual } from 'node:crypto'
import { ProblemError } from '@inturn/client'
import type { FastifyRequest, onRequestHookHandler } from 'fastify'
import { problemOf, sendProblem } from '../problems.ts'

export interface AdminTokens {
  adminToken?: string | undefined
  adminReadToken?: string | undefined
}

const mayChange = new WeakSet<FastifyRequest>()

/** True unless the guard has found the admin token on this request. */
export function isReadOnly(request: FastifyRequest): boolean {
  return !mayChange.has(request)
}

const readOnlyRefusal = problemOf(
  new ProblemError('forbidden', 'The read-only token changes nothing. Send the admin token.'),
)

/** Requires a token, as Bearer or as a Basic password. The read-only one passes only GET and HEAD. */
export function adminGuard({ adminToken, adminReadToken }: AdminTokens): onRequestHookHandler {
  const [isAdmin, isReader] = [matcherOf(adminToken), matcherOf(adminReadToken)]
  const refusal = problemOf(
    new ProblemError(
      'unauthenticated',
      adminToken || adminReadToken
        ? 'Send the admin token or the read-only one as Authorization: Bearer, or as the password with any user name.'
        : 'This takes a token, and none is set. Set INTURN_ADMIN_READ_TOKEN, or the option adminReadToken, and send it as Authorization: Bearer.',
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
    // Basic is the challenge that makes a browser ask.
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

// Digests are of one length, so the comparison does not give away the token's.
function digest(bytes: Buffer): Buffer {
  return createHash('sha256').update(bytes).digest()
}
