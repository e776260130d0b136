// Counts each HTTP request's body and reply against the budget, from its first byte to its last.

import { type Readable, Transform } from 'node:stream'
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { retryAfterSeconds } from '../problems.ts'
import { type MemoryBudget, Reservation } from './budget.ts'
import { memoryLimitReached, smallBytes } from './capacity.ts'

/**
 * Fastify has no default limit, so a client that never finished its body could hold a socket
 * forever.
 */
export const receiveWithinMs = 120_000
const maxStallMs = 30_000

// A WeakMap of requests would slow down the garbage collector.
const reservationKey = Symbol('reservation')

export function reservationOf(request: FastifyRequest): Reservation {
  return request.getDecorator<Reservation>(reservationKey)
}

/**
 * Installs the hooks that enforce the budget. They apply to the routes that are registered
 * afterwards.
 */
export function limitRequests(server: FastifyInstance, budget: MemoryBudget): void {
  server.decorateRequest(reservationKey, null)
  server.addHook('onRequest', (request, reply, done) => {
    const reservation = new Reservation(budget)
    request.setDecorator(reservationKey, reservation)
    onClosed(reply, () => reservation.close())
    done()
  })

  // Every onRequest hook has run by now, so no memory is reserved for the body of a refused caller.
  server.addHook('preParsing', (request, reply, payload, done) => {
    if (!hasBody(request)) return done()
    const reservation = reservationOf(request)
    const declaredBytes = Number(request.headers['content-length'] ?? 0)
    // Fastify's parser refuses this body without reading it. Its 413, unlike a 503, does not invite
    // a retry.
    if (declaredBytes > request.routeOptions.bodyLimit) return done()
    if (!reservation.hasRoomFor(declaredBytes)) return done(memoryLimitReached())

    limitReceiveTime(request, reply, declaredBytes)
    if (hasLargeBody(request)) return done(null, countingStream(payload, reservation))
    reservation.resize(reservation.bytes + declaredBytes)
    done()
  })

  server.addHook('onSend', (request, reply, payload, done) => {
    // A hook of the host server may have replied before the onRequest hook above ran.
    const reservation = request.getDecorator<Reservation | null>(reservationKey)
    if (!reservation) return done()
    if (reply.statusCode >= 400) discardBody(request, reply)
    const bytes = typeof payload === 'string' || Buffer.isBuffer(payload) ? payload.length : 0
    if (bytes > smallBytes) {
      // Only a GET can be refused here. Other methods have taken effect, and their callers must be
      // told.
      if (request.method === 'GET' && reply.statusCode < 400 && !reservation.tryResize(bytes)) {
        reply.header('retry-after', retryAfterSeconds)
        return done(memoryLimitReached())
      }
      reply.raw.setTimeout?.(maxStallMs, () => reply.raw.destroy())
    }
    reservation.resize(bytes)
    done()
  })
}

function limitReceiveTime(
  { raw }: FastifyRequest,
  reply: FastifyReply,
  declaredBytes: number,
): void {
  // Most bodies arrive with their headers, and need no timer. An HTTP/2 stream can stay open after
  // its last byte.
  const hasArrived = declaredBytes > 0 && raw.readableLength >= declaredBytes
  if (hasArrived && raw.httpVersionMajor === 1) return
  const deadline = setTimeout(() => {
    if (raw.complete) return
    // In HTTP/2, destroying the request leaves its stream open.
    if (raw.httpVersionMajor === 2) reply.raw.destroy()
    else raw.destroy()
  }, receiveWithinMs).unref()
  onClosed(reply, () => clearTimeout(deadline))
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
  // A pipelined reply that is still waiting for its socket gets no event when that socket closes.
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

/**
 * Counts bytes as they are read, so that a client cannot use up the budget by only declaring a
 * length.
 */
function countingStream(
  payload: Readable & { receivedEncodedLength?: number },
  reservation: Reservation,
): Readable {
  let isPiped = false
  const counter = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      if (reservation.tryAdd(chunk.length)) return done(null, chunk)
      reservation.resize(0)
      done(memoryLimitReached())
    },
  })
  // Piping starts at the first read, because a multipart parser reads the raw request instead, and
  // piping would take its data.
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
  // The parser removes its error listener once it has refused the body, and a later error must not
  // crash the process.
  return counter.on('error', () => {})
}

/**
 * Reads and discards the rest of a refused upload. Closing the connection during the upload would
 * reset it, and the client would never see the error reply.
 */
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
