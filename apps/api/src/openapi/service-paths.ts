import { problemMembers, retryAfter } from './components.ts'
import { flag, object, ref, response, text } from './notation.ts'

const readiness = { ready: flag, postgres: flag, redis: flag }

function open(name: string, summary: string, responses: object, security: object[] = []): object {
  return { get: { tags: ['service'], operationId: `_${name}`, summary, security, responses } }
}

/** The routes that do not call `authenticate`. */
export const servicePaths: Record<string, object> = {
  '/stomp': open('openStomp', 'Speak STOMP 1.2 over WebSocket, and log in with CONNECT', {
    101: { description: 'The WebSocket is open.' },
    '4XX': ref('responses', 'Refused'),
  }),
  '/healthz': open('getHealth', 'See that the process answers', {
    200: response('It does, whatever the state of the stores.', object({ alive: flag })),
  }),
  '/readyz': open('getReadiness', 'See whether jobs can be accepted', {
    200: response('Postgres answers. Redis need not.', object(readiness)),
    503: response(
      'Postgres does not answer.',
      object({ ...problemMembers, ...readiness }),
      retryAfter,
      'application/problem+json',
    ),
  }),
  '/metrics': open(
    'getMetrics',
    'Read the metrics',
    {
      200: response("In Prometheus's text format.", text, undefined, 'text/plain'),
      '4XX': ref('responses', 'Refused'),
    },
    [{ adminToken: [] }],
  ),
  '/openapi.json': open('getDocument', 'Read this document', {
    200: response('OpenAPI 3.1.', { type: 'object' }),
  }),
}
