import type { Gateway } from '@inturn/core'
import type { FastifyInstance, FastifyRequest } from 'fastify'
import { tooManyBytes, weights } from '../limits/capacity.ts'
import { holdOf } from '../limits/request-limits.ts'
import { authenticate } from './authenticate.ts'

/** Gives the routes of this scope `request.caller`, or refuses the request before its body is read. */
export function requireCaller(server: FastifyInstance, gateway: Gateway): void {
  if (!server.hasRequestDecorator('caller')) server.decorateRequest('caller')
  server.addHook('onRequest', async (request) => {
    const hold = holdOf(request)
    if (!hold.tryAdd(weights.requestBytes)) throw tooManyBytes()
    if (isPublic(request)) return
    request.caller = await hold.during(() => authenticate(gateway, request))
  })
}

function isPublic({ routeOptions }: FastifyRequest): boolean {
  // The second is the route that @fastify/cors adds for preflights, which never bear credentials.
  const { config, method, url } = routeOptions
  return config.public === true || (method === 'OPTIONS' && url?.endsWith('*') === true)
}
