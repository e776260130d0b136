// Counts each HTTP request's body and reply against the budget, from its first byte to its last.

import { type Readable, Transform } from 'node:stream'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { retryAfterSeconds } from '../problems.ts'
import { type Budget, Hold } from './budget.ts'
import { smallBytes, tooManyBytes } from './capacity.ts'

/** Fastify sets no limit, which lets a client that never ends its body hold a socket for good. */
export const receiveWithinMs = 120_000
const maxStallMs = 30_000

const holds = new WeakMap<FastifyRequest, Hold>()

export function holdOf(request: FastifyRequest): Hold {
  return holds.get(request) as Hold
}

/** Applies to the routes that are registered after it. */
export function limitRequests(server: FastifyInstance, budget: Budget): void {
  server.addHook('onRequest', (request, reply, done) => {
    const hold = new Hold(budget)
    holds.set(request, hold)
    onClosed(reply, () => hold.close())
    done()
  })

  // Every onRequest hook has run by now, so a caller who is turned away has cost nothing.
  server.addHook('preParsing', (request, reply, payload, done) => {
    if (!hasBody(request)) return done()
    const hold = holdOf(request)
    const declaredBytes = Number(request.headers['content-length'] ?? 0)
    // The parser refuses this unread, with a 413 that does not invite a retry.
    if (declaredBytes > request.routeOptions.bodyLimit) return done()
    if (!hold.hasRoomFor(declaredBytes)) return done(tooManyBytes())

    const deadline = setTimeout(() => {
      if (!request.raw.complete) request.raw.destroy()
    }, receiveWithinMs).unref()
    onClosed(reply, () => clearTimeout(deadline))
    if (hasLargeBody(request)) return done(null, counted(payload, hold))
    hold.resize(hold.bytes + declaredBytes)
    done()
  })

  server.addHook('onSend', (request, reply, payload, done) => {
    // A hook of the host may have answered before ours ran.
    const hold = holds.get(request)
    if (!hold) return done()
    if (reply.statusCode >= 400) discardBody(request, reply)
    const bytes = typeof payload === 'string' || Buffer.isBuffer(payload) ? payload.length : 0
    if (bytes > smallBytes) {
      // Other methods have taken effect, and their callers must learn of it.
      if (request.method === 'GET' && reply.statusCode < 400 && !hold.tryResize(bytes)) {
        reply.header('retry-after', retryAfterSeconds)
        return done(tooManyBytes())
      }
      reply.raw.setTimeout?.(maxStallMs, () => reply.raw.destroy())
    }
    hold.resize(bytes)
    done()
  })
}

/** Calls the listener when the reply has been sent or the client has left. It may be called twice. */
export function onClosed({ raw, request }: FastifyReply, listener: () => void): void {
  const { socket } = request.raw
  if (raw.destroyed || socket?.destroyed) {
    listener()
    return
  }
  raw.once('close', listener)
  if (raw.socket !== null || !socket) return
  // A pipelined reply that still waits for its socket never hears that the socket has closed.
  socket.setMaxListeners(0).once('close', listener)
  raw.once('close', () => socket.off('close', listener))
}

export function hasBody({ headers, method, raw }: FastifyRequest): boolean {
  if (method === 'GET' || method === 'HEAD') return false
  const length = headers['content-length']
  if (length !== undefined) return length !== '0'
  return headers['transfer-encoding'] !== undefined || raw.httpVersionMajor === 2
}

function hasLargeBody(request: FastifyRequest): boolean {
  return hasBody(request) && !(Number(request.headers['content-length']) <= smallBytes)
}

/** Counts bytes as they are read, so that a client cannot take room by only announcing a body. */
function counted(payload: Readable & { receivedEncodedLength?: number }, hold: Hold): Readable {
  let isPiped = false
  const counter = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      if (hold.tryAdd(chunk.length)) return done(null, chunk)
      hold.resize(0)
      done(tooManyBytes())
    },
  })
  // A multipart parser reads the raw request instead, which must then be left alone.
  const read = counter._read.bind(counter)
  counter._read = (size) => {
    if (!isPiped) payload.on('error', (error) => counter.destroy(error)).pipe(counter)
    isPiped = true
    read(size)
  }
  // Fastify compares this with Content-Length, if a host's hook has decompressed the body.
  Object.defineProperty(counter, 'receivedEncodedLength', {
    get: () => payload.receivedEncodedLength,
  })
  // The parser stops listening once it has refused the body.
  return counter.on('error', () => {})
}

/** Closing a connection during an upload resets it, and the client would never see the refusal. */
function discardBody(request: FastifyRequest, reply: FastifyReply): void {
  const { raw } = request
  const isUploading = raw.httpVersionMajor === 1 && raw.complete === false && hasLargeBody(request)
  if (!isUploading || reply.statusCode === 413) return
  if (!reply.raw.shouldKeepAlive) onClosed(reply, () => endAfterUpload(request))
  reply.header('connection', 'keep-alive')
  raw.unpipe().resume()
}

function endAfterUpload({ raw }: FastifyRequest): void {
  if (raw.complete) raw.socket.end()
  else raw.once('end', () => raw.socket.end())
}
