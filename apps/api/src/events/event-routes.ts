import type { OutgoingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { Gateway, StoredEvent } from '@inturn/core'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { AccessMonitor, withCheckTimeout } from '../callers/access.ts'
import { authenticate } from '../callers/authenticate.ts'
import { type Capacity, tooManyConnections } from '../limits/capacity.ts'
import { onClosed } from '../limits/request-limits.ts'
import { errorResponses, parameterRefs, responseRef } from '../openapi/components.ts'
import { documented, type Operation } from '../openapi/operations.ts'
import { problemFor } from '../problems.ts'
import { maxUnsentChars, type Transport, writerFactory } from './connection-writer.ts'
import { deliverEvents, eventNumberOf, flagOf } from './deliveries.ts'

const keepAliveMs = 15_000

const watchOperation: Operation = {
  path: '/keys/{key}/events',
  tags: ['events'],
  operationId: '_watchKey',
  summary: "Follow a key's events",
  description:
    'The response does not end, so try it with `curl -N`. The same events are offered at `/stomp`, as STOMP 1.2 over WebSocket.',
  parameters: [
    ...parameterRefs('Key', 'After', 'LastEventId'),
    {
      name: 'withJobId',
      in: 'query',
      description:
        'If true, the `data` of each server-sent event is `{"data":…,"jobId":"…"}`: the event\'s data, and the id of the job that emitted it. Only that job\'s own caller can read the job.',
      schema: { type: 'boolean', default: false },
    },
  ],
  responses: { 200: responseRef('Events'), 410: responseRef('Pruned'), ...errorResponses },
}

/** Serves a key's events as server-sent events. */
export async function eventRoutes(
  server: FastifyInstance,
  { gateway, capacity }: { gateway: Gateway; capacity: Capacity },
): Promise<void> {
  const openWriter = writerFactory(server)
  // An app without `canWatch` refuses every watch, so its document leaves the route out.
  const options = {
    ...documented(gateway.app.canWatch ? watchOperation : []),
    exposeHeadRoute: false,
  }

  // The route uses a wildcard, because a named parameter allows no slash and at most 100
  // characters.
  server.get<{ Params: { '*': string } }>('/keys/*', options, async (request, reply) => {
    const key = /^(.*)\/events$/s.exec(request.params['*'])?.[1]
    if (key === undefined) {
      throw new ProblemError('not_found', "A key's events are at /keys/{key}/events.")
    }
    const check = async (): Promise<void> =>
      await gateway.checkWatch(key, await authenticate(gateway, request))
    const closeConnection = capacity.openConnection()
    if (!closeConnection) throw tooManyConnections()
    const done = new AbortController()
    onClosed(reply, () => {
      closeConnection()
      done.abort()
    })

    await withCheckTimeout(check())
    const { after, withJobId } = optionsOf(request)
    const watch = await gateway.watch(key, { after, signal: done.signal })
    beginStream(reply)
    if (done.signal.aborted) return

    const writer = openWriter(transportOf(reply))
    const endWith = (error: unknown): void => {
      const problem = problemFor(error, request, gateway)
      void writer.send(`: ${problem.code}\n\n`)
      writer.end(problem)
    }
    writer.every(keepAliveMs, () => void writer.send(':\n\n'))
    const access = new AccessMonitor(gateway, { check, onLost: endWith, signal: writer.signal })
    try {
      // Send the position first, so that a client can resume even if it has not yet received an
      // event.
      await writer.send(`id: ${watch.after}\n\n`)
      const room = { budget: capacity.deliveries, signal: done.signal }
      await deliverEvents(watch, room, async (events) => {
        for (const chunk of encode(events, withJobId)) {
          if (access.isSuspended && !(await access.waitUntilAllowed())) return false
          await writer.send(chunk)
        }
        return !writer.signal.aborted
      })
      writer.end('finished')
    } catch (error) {
      endWith(error)
    }
  })
}

/**
 * Reads a stream's options. The header takes precedence over `after`, because an EventSource
 * reconnects with its original URL and adds the header.
 */
function optionsOf({ headers, query }: FastifyRequest): {
  after: number | undefined
  withJobId: boolean
} {
  const { after, withJobId, ...others } = query as Record<string, unknown>
  const [unknownName] = Object.keys(others)
  if (unknownName !== undefined) {
    // If a mistyped `after` were ignored, the client would miss events without knowing it.
    const detail = `There is no query parameter ${JSON.stringify(unknownName)}.${didYouMean(unknownName, ['after', 'withJobId'])} This route takes after and withJobId.`
    throw new ProblemError('invalid_request', detail)
  }
  return {
    after:
      eventNumberOf('Last-Event-ID', headers['last-event-id'] || undefined) ??
      eventNumberOf('after', after),
    withJobId: flagOf('withJobId', withJobId),
  }
}

/**
 * Takes the response over from Fastify, so that no hook of a host server can compress or buffer it.
 */
function beginStream(reply: FastifyReply): void {
  reply.headers({
    'content-type': 'text/event-stream; charset=utf-8',
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
  })
  // A connection that stayed open after its stream had ended would delay the server's shutdown.
  if (reply.request.raw.httpVersionMajor === 1) reply.header('connection', 'close')
  reply.hijack().raw.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders)
}

function transportOf(reply: FastifyReply): Transport {
  const response = reply.raw
  return {
    write: (text, onWritten) => response.write(text, onWritten),
    end: () => response.end(),
    destroy: () => response.destroy(),
    onClose: (listener) => onClosed(reply, listener),
  }
}

/**
 * Encodes events in bounded chunks. Watchers share the stored events, but each one keeps its own
 * copy of the text that its client has not yet read.
 */
function* encode(events: StoredEvent[], withJobId: boolean): Generator<string> {
  let chunk = ''
  for (const { id, type, dataJson, jobId } of events) {
    if (chunk.length >= maxUnsentChars) {
      yield chunk
      chunk = ''
    }
    // An EventSource drops fields that it does not know, so the job's id has to be part of the data.
    const data = withJobId ? `{"data":${dataJson},"jobId":"${jobId}"}` : dataJson
    chunk += `id: ${id}\nevent: ${type}\ndata: ${data}\n\n`
  }
  yield chunk
}
