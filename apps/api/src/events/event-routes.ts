import type { OutgoingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import { didYouMean } from '@inturn/common'
import type { Gateway, StoredEvent } from '@inturn/core'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { Access, inTime } from '../callers/access.ts'
import { authenticate } from '../callers/authenticate.ts'
import { type Capacity, tooManyConnections } from '../limits/capacity.ts'
import { onClosed } from '../limits/request-limits.ts'
import { problemFor } from '../problems.ts'
import { deliverEvents } from './deliveries.ts'
import { eventNumberOf } from './event-number.ts'
import { maxUnsentChars, outletsOf, type Wire } from './outlet.ts'

const keepAliveMs = 15_000

/** A key's events, as server-sent events. */
export async function eventRoutes(
  server: FastifyInstance,
  { gateway, capacity }: { gateway: Gateway; capacity: Capacity },
): Promise<void> {
  const openOutlet = outletsOf(server)
  const options = { schema: { hide: true }, exposeHeadRoute: false }

  // A wildcard, since a named parameter takes no slash and at most 100 characters.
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
    if (request.raw.destroyed) done.abort()

    await inTime(check())
    const watch = await gateway.watch(key, { after: startOf(request), signal: done.signal })
    beginStream(reply)
    if (done.signal.aborted) return

    const outlet = openOutlet(wireOf(reply))
    const endWith = (error: unknown): void => {
      const problem = problemFor(error, request, gateway)
      void outlet.send(`: ${problem.code}\n\n`)
      outlet.end(problem)
    }
    outlet.every(keepAliveMs, () => void outlet.send(':\n\n'))
    const access = new Access(gateway, { check, onLost: endWith, signal: outlet.signal })
    try {
      // With this, a client that watches from now can resume before it has seen an event.
      await outlet.send(`id: ${watch.after}\n\n`)
      const room = { budget: capacity.deliveries, signal: done.signal }
      await deliverEvents(watch, room, async (events) => {
        for (const piece of encode(events)) {
          if (access.isSuspended && !(await access.holds())) return false
          await outlet.send(piece)
        }
        return !outlet.signal.aborted
      })
      outlet.end('finished')
    } catch (error) {
      endWith(error)
    }
  })
}

/** The header wins: an EventSource adds it to the URL that it first asked for. */
function startOf({ headers, query }: FastifyRequest): number | undefined {
  const { after, ...others } = query as Record<string, unknown>
  const [stray] = Object.keys(others)
  if (stray !== undefined) {
    // Were a mistyped `after` ignored, the client would miss events and never know.
    const detail = `There is no query parameter ${JSON.stringify(stray)}.${didYouMean(stray, ['after'])} This route takes after.`
    throw new ProblemError('invalid_request', detail)
  }
  return (
    eventNumberOf('Last-Event-ID', headers['last-event-id'] || undefined) ??
    eventNumberOf('after', after)
  )
}

/** Takes the response from Fastify, so that no hook of a host can compress or gather it. */
function beginStream(reply: FastifyReply): void {
  reply.headers({
    'content-type': 'text/event-stream; charset=utf-8',
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
  })
  // Left open after its stream, a connection would hold up a server that is closing.
  if (reply.request.raw.httpVersionMajor === 1) reply.header('connection', 'close')
  reply.hijack().raw.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders)
}

function wireOf(reply: FastifyReply): Wire {
  const response = reply.raw
  return {
    write: (text, onWritten) => response.write(text, onWritten),
    end: () => response.end(),
    destroy: () => response.destroy(),
    onClose: (listener) => onClosed(reply, listener),
  }
}

/** In pieces, since watchers share the events but each holds its own copy of what it has not taken. */
function* encode(events: StoredEvent[]): Generator<string> {
  let piece = ''
  for (const { id, type, dataJson } of events) {
    if (piece.length >= maxUnsentChars) {
      yield piece
      piece = ''
    }
    piece += `id: ${id}\nevent: ${type}\ndata: ${dataJson}\n\n`
  }
  yield piece
}
