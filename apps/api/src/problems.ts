// Turns errors into problem documents (RFC 9457) and sends them. Unexpected errors are logged here,
// in a way that keeps inputs and credentials out of both the log and the reply.

import { STATUS_CODES } from 'node:http'
import { type Problem, type ProblemCode, ProblemError } from '@inturn/client'
import { type Gateway, safeErrorName, stackFramesOf } from '@inturn/core'
import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify'

export const problemType = 'application/problem+json; charset=utf-8'

export const retryAfterSeconds = 1

/**
 * An error whose message is safe to log, because inturn wrote it and it quotes no caller's data.
 */
export class LoggableError extends Error {}

export function problemOf({ status, code, message, errors, retryAfterMs }: ProblemError): Problem {
  return {
    status,
    code,
    title: titleOf(status),
    detail: message,
    ...(errors && { errors }),
    ...(retryAfterMs !== undefined && { retryAfterMs }),
  }
}

/** Returns the value of `Retry-After` for a problem that goes away by waiting. */
export function retryAfterOf({ status, code, retryAfterMs }: Problem): number | undefined {
  if (retryAfterMs !== undefined) return Math.ceil(retryAfterMs / 1_000)
  return status === 503 || code === 'backlog_full' ? retryAfterSeconds : undefined
}

const codeOfStatus: Record<number, ProblemCode> = {
  401: 'unauthenticated',
  403: 'forbidden',
  404: 'not_found',
  405: 'method_not_allowed',
  413: 'too_large',
  414: 'too_large',
  415: 'unsupported_media_type',
  431: 'too_large',
}

/**
 * Builds the problem for a 4xx from Node, Fastify or a plugin, which has no inturn problem code.
 */
export function problemOfStatus(status: number, detail: string): Problem {
  return { status, code: codeOfStatus[status] ?? 'invalid_request', title: titleOf(status), detail }
}

/**
 * Returns the problem to send for any thrown value, and counts it. Unexpected errors are logged.
 */
export function problemFor(thrown: unknown, request: FastifyRequest, gateway: Gateway): Problem {
  const problem = explainOrLog(thrown, request, gateway)
  gateway.stores.metrics.problem(problem.code)
  return problem
}

function explainOrLog(thrown: unknown, request: FastifyRequest, gateway: Gateway): Problem {
  if (isAbandonedUpload(thrown)) return problemOfStatus(400, 'The body did not arrive in full.')
  const error = thrown instanceof ProblemError ? thrown : gateway.toProblem(thrown)
  if (error instanceof ProblemError) return problemOf(error)
  const { statusCode = 500 } = error as FastifyError
  if (statusCode >= 400 && statusCode < 500) return problemOfStatus(statusCode, error.message)

  // Log only the route's pattern and the error's name, because a URL or a message may contain
  // inputs.
  const route = `${request.method} ${request.routeOptions.url}`
  const cause = thrown instanceof LoggableError ? thrown.message : safeErrorName(thrown)
  gateway.stores.logger.error(
    { reqId: request.id, route, cause, frames: stackFramesOf(error) },
    'A request failed',
  )
  const detail = `An internal error occurred. The server logged it with the request id ${request.id}.`
  return problemOf(new ProblemError('internal_error', detail))
}

/** Node gives this error the same code as a lost connection to Postgres. Fastify adds the status. */
function isAbandonedUpload(thrown: unknown): boolean {
  const { code, statusCode } = Object(thrown)
  return code === 'ECONNRESET' && statusCode === 400
}

export function sendProblem(reply: FastifyReply, problem: Problem): FastifyReply {
  const seconds = retryAfterOf(problem)
  if (seconds !== undefined) reply.header('retry-after', seconds)
  // The problem is sent as a string, so that a route's response schema cannot strip its members.
  return reply
    .code(problem.status)
    .header('content-type', problemType)
    .header('cache-control', 'no-store')
    .send(JSON.stringify(problem))
}

const brokenLinkPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>This link is broken</title>
<h1>This link is broken</h1>
<p>Part of its address is missing or garbled. Check that you copied all of it, or ask for it again.</p>
</html>`

/** Answers a browser whose URL cannot be decoded. The request reaches no route that could. */
export function sendBrokenLinkPage(reply: FastifyReply): FastifyReply {
  return reply.code(400).type('text/html; charset=utf-8').send(brokenLinkPage)
}

/** Formats a problem as a complete HTTP response, for a socket on which no request was parsed. */
export function rawProblem(problem: Problem): string {
  const body = JSON.stringify(problem)
  const head = [
    `HTTP/1.1 ${problem.status} ${problem.title}`,
    `Content-Type: ${problemType}`,
    `Content-Length: ${Buffer.byteLength(body)}`,
    ...(problem.status === 503 ? [`Retry-After: ${retryAfterSeconds}`] : []),
    'Connection: close',
  ]
  return `${head.join('\r\n')}\r\n\r\n${body}`
}

function titleOf(status: number): string {
  return STATUS_CODES[status] ?? 'Error'
}
