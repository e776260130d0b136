// Answers requests of the Fetch API. Each one travels to the server over a connection in memory, so
// the routes get Node's own request and response, with their backpressure and their close events.

import { ClientRequest, type IncomingMessage, type Server } from 'node:http'
import type { Socket } from 'node:net'
import { setHostRequest } from '../callers/authenticate.ts'
import { splitJoinedHeader } from '../callers/repeated-headers.ts'
import { connectInMemory } from './memory-socket.ts'

/** These describe one connection, and the host's connection is not the one in memory. */
const connectionHeaders = new Set(
  'connection expect keep-alive te trailer transfer-encoding upgrade'.split(' '),
)

export function fetchFrom(server: Server): (request: Request) => Promise<Response> {
  return async (request) => {
    const { signal, method } = request
    signal.throwIfAborted()
    if (request.bodyUsed) {
      throw new TypeError(
        "The request's body has been read. Read a clone() of the request instead.",
      )
    }
    const { pathname, search, host } = new URL(request.url)
    const body = request.body?.getReader()
    const sockets = connectInMemory()
    const outgoing = new ClientRequest({
      method,
      path: pathname + search,
      headers: { host, ...headersOf(request) },
      createConnection: () => sockets.client as unknown as Socket,
    })
    // The listener refers to the request, because a request that is garbage collected stops passing
    // aborts on to its signal.
    const abort = (): void => void outgoing.destroy(request.signal.reason)
    signal.addEventListener('abort', abort)
    sockets.server.once('close', () => signal.removeEventListener('abort', abort))
    setHostRequest(sockets.server, request)
    server.emit('connection', sockets.server)

    const incoming = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on('response', resolve).on('error', reject)
      upload(body, outgoing).catch((error) => outgoing.destroy(error))
    })
    incoming.on('error', () => {}).once('close', () => sockets.client.destroy())
    return toResponse(incoming, method)
  }
}

function headersOf(request: Request): Record<string, string | string[]> {
  const headers: Record<string, string | string[]> = {}
  request.headers.forEach((value, name) => {
    // The declared length is dropped, because nothing has checked it against the body.
    if (connectionHeaders.has(name) || name === 'content-length') return
    headers[name] = name === 'host' ? value : splitJoinedHeader(name, value)
  })
  return headers
}

/** The rest of a refused body is left unread. Cancelling it would make some hosts drop the reply. */
async function upload(
  body: ReadableStreamDefaultReader<Uint8Array> | undefined,
  outgoing: ClientRequest,
): Promise<void> {
  while (body && !outgoing.destroyed) {
    const { done, value } = await body.read()
    if (done) break
    if (value.length === 0) continue
    if (!outgoing.headersSent) outgoing.setHeader('transfer-encoding', 'chunked')
    await new Promise((resolve) => outgoing.write(value, resolve))
  }
  outgoing.end()
}

function toResponse(incoming: IncomingMessage, method: string): Response {
  const status = incoming.statusCode as number
  const headers = new Headers()
  for (const [name, values = []] of Object.entries(incoming.headersDistinct)) {
    if (!connectionHeaders.has(name)) for (const value of values) headers.append(name, value)
  }
  if (method === 'HEAD' || [204, 205, 304].includes(status)) {
    incoming.resume()
    return new Response(null, { status, headers })
  }
  // On Node 20, `Readable.toWeb` reads thousands of chunks ahead of its consumer.
  const chunks = incoming[Symbol.asyncIterator]()
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        const { done, value } = await chunks.next()
        if (done) controller.close()
        else controller.enqueue(value)
      },
      cancel: () => void incoming.destroy(),
    },
    { highWaterMark: 0 },
  )
  return new Response(body, { status, headers })
}
