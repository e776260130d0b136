// Says who sent a request under `/admin`, for the record of actions. All that is known is the user
// name of Basic authentication, which is whatever the operator typed.

import type { Actor } from '@inturn/core'
import type { FastifyRequest, onRequestHookHandler } from 'fastify'
import type { AdminTokens } from './admin-guard.ts'

const maxNameLength = 100
/** A name that shares this many characters in a row with a token may be that token, mistyped. */
const maxSharedLength = 8
/** A long unbroken word may be a token that this process does not know, such as an earlier one. */
const looksLikeToken = /[\w+/=-]{24}/

const userNames = new WeakMap<FastifyRequest, string>()

export function actorOf(request: FastifyRequest, via: Actor['via']): Actor {
  return { via, user: userNames.get(request) ?? null }
}

/** Notes the request's user name, unless it may be a token: people paste that into both fields. */
export function noteUserName({ adminToken, adminReadToken }: AdminTokens): onRequestHookHandler {
  const secrets = [adminToken, adminReadToken].flatMap((token) => (token ? partsOf(token) : []))
  return (request, _reply, done) => {
    const name = basicUserName(request.headers.authorization)
    const isPlain = name.length <= maxNameLength && !/\p{Cc}/u.test(name)
    const mayBeToken =
      looksLikeToken.test(name) || secrets.some((secret) => name.toLowerCase().includes(secret))
    if (name && isPlain && !mayBeToken) userNames.set(request, name)
    done()
  }
}

function basicUserName(authorization = ''): string {
  const [, credentials = ''] = /^basic +(.*)/i.exec(authorization) ?? []
  const pair = Buffer.from(credentials, 'base64').toString()
  return pair.slice(0, Math.max(0, pair.indexOf(':'))).trim()
}

/** Returns every run of `maxSharedLength` characters in a token, or the token if it is shorter. */
function partsOf(token: string): string[] {
  const length = Math.max(1, token.length - maxSharedLength + 1)
  return Array.from({ length }, (_, at) => token.slice(at, at + maxSharedLength).toLowerCase())
}
