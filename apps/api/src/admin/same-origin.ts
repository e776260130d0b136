import { ProblemError } from '@inturn/client'
import type { FastifyRequest, onRequestHookHandler } from 'fastify'
import { isOwn } from '../callers/origins.ts'
import { problemOf, sendProblem } from '../problems.ts'

// For the reads of other pages that cannot be told apart: over plain HTTP they bear neither header.
const sealingHeaders = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
  'cross-origin-resource-policy': 'same-origin',
  // With no-referrer, the page's own forms would send a null origin.
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
}

const refusal = problemOf(
  new ProblemError('forbidden', 'Pages of other origins may not use /admin. Open it directly.'),
)

/** A browser adds Basic credentials to any page's request, so they do not prove who asks. */
export const sameOriginOnly: onRequestHookHandler = (request, reply, done) => {
  reply.headers(sealingHeaders)
  if (isFromAnotherPage(request)) sendProblem(reply, refusal)
  else done()
}

function isFromAnotherPage({ headers, host, method }: FastifyRequest): boolean {
  const site = headers['sec-fetch-site']
  if (site === undefined) return headers.origin !== undefined && !isOwn(headers.origin, host)
  // A link in an alert may be followed: that changes nothing, and only the operator sees the answer.
  const followsLink = method === 'GET' && headers['sec-fetch-dest'] === 'document'
  return site !== 'same-origin' && site !== 'none' && !followsLink
}
