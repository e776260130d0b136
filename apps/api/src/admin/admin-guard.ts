import { createHash, timingSafeEqual } from 'node:crypto'
import type { onRequestHookHandler } from 'fastify'
import { ProblemError } from '#client'
import { problemOf, sendProblem } from '../problems.ts'

/** Turns away every request that does not bear the token, as Bearer or as a Basic password. */
export function adminGuard(token: string): onRequestHookHandler {
  const expected = digest(Buffer.from(token))
  const refusal = problemOf(
    new ProblemError(
      'unauthenticated',
      'Send the admin token as Authorization: Bearer, or as the password with any user name.',
    ),
  )
  return (request, reply, done) => {
    if (timingSafeEqual(digest(offeredToken(request.headers.authorization)), expected)) {
      return done()
    }
    // Basic is the challenge that makes a browser ask.
    reply.header('www-authenticate', 'Basic realm="inturn admin", charset="UTF-8"')
    sendProblem(reply, refusal)
  }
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
