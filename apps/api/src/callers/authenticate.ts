import type { IncomingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import { anonymous, type Caller, framesOf, type Gateway } from '@inturn/core'
import { serverError } from '@inturn/db'
import type { FastifyRequest } from 'fastify'
import { LoggableError } from '../problems.ts'
import { guardConflicts } from './repeated-headers.ts'

export async function authenticate(
  gateway: Gateway,
  request: FastifyRequest,
  headers: IncomingHttpHeaders = request.headers,
): Promise<Caller> {
  const { app, db } = gateway
  try {
    const caller = app.authenticate
      ? await app.authenticate(guardConflicts(request, headers), { db })
      : anonymous
    if (caller) return caller
  } catch (thrown) {
    // Only these are explained, since an outage is logged with its message.
    const mayBeOutage = 'query' in Object(thrown) || serverError(thrown)
    const error = mayBeOutage ? gateway.explain(thrown) : thrown
    throw error instanceof ProblemError ? error : withoutMessage(thrown)
  }
  throw new ProblemError('unauthenticated', 'The credentials are missing or wrong.')
}

/** A parser's or a query's message may quote the token that it could not take. */
function withoutMessage(thrown: unknown): Error {
  if (!(thrown instanceof Error)) return new LoggableError(`authenticate threw a ${typeof thrown}`)
  const { code = serverError(thrown)?.code, statusCode } = Object(thrown)
  const message = `authenticate threw ${thrown.name}${code === undefined ? '' : ` (${code})`}`
  const stack = [message, ...framesOf(thrown)].join('\n    at ')
  return Object.assign(new LoggableError(message), { stack, statusCode })
}
