import type { Socket } from 'node:net'
import { setImmediate as yieldToEventLoop } from 'node:timers/promises'
import type { WebSocket } from '@fastify/websocket'
import { limits, ProblemError } from '@inturn/client'
import { AccessMonitor, withCheckTimeout } from '../callers/access.ts'
import { memoryLimitReached } from '../limits/capacity.ts'
import type { SessionContext, SocketContext } from './context.ts'
import {
  encodeFrame,
  type Frame,
  type FrameHeaders,
  problemContent,
  protocolError,
  requiredHeader,
} from './frame.ts'
import { FrameReader } from './frame-reader.ts'
import { keepAlive, offeredHeartbeats, parseHeartbeatHeader } from './heartbeats.ts'
import { InboundCounter } from './inbound-counter.ts'
import { SendHandler } from './send-handler.ts'
import { Subscriptions } from './subscriptions.ts'

/** These exist once CONNECT has been accepted. */
interface Handlers {
  access: AccessMonitor
  subscriptions: Subscriptions
  sendHandler: SendHandler
}

const version = '1.2'
const connectWithinMs = 15_000

/**
 * One STOMP connection. It handles the client's frames strictly in the order in which they were
 * sent.
 */
export class Connection {
  readonly #socket: WebSocket
  readonly #context: SocketContext
  readonly #inbound: InboundCounter
  readonly #reader = new FrameReader()
  /** Consecutive SEND frames, which are submitted together so that they share one insert. */
  readonly #pendingSends: Frame[] = []
  #handlers: Handlers | undefined
  #hasSentConnect = false
  #isServing = false

  constructor(socket: WebSocket, tcp: Socket | undefined, context: SocketContext) {
    this.#socket = socket
    this.#context = context
    this.#inbound = new InboundCounter(socket, tcp, context.capacity, () => {
      if (!context.writer.signal.aborted) this.#fail(memoryLimitReached())
      // Otherwise ws would keep buffering the message until the connection has closed.
      tcp?.pause()
    })
  }

  listen(): void {
    const { writer } = this.#context
    this.#socket.on('message', (bytes: Buffer) => {
      if (writer.signal.aborted) return
      this.#reader.push(bytes)
      if (this.#reader.unreadBytes > limits.maxFrameBytes) this.#socket.pause()
      if (!this.#isServing) void this.#serve()
    })
    writer.every(connectWithinMs, () => {
      if (this.#hasSentConnect) return
      this.#fail(protocolError(`No CONNECT came within ${connectWithinMs} ms.`))
    })
  }

  async #serve(): Promise<void> {
    this.#isServing = true
    let frame: Frame | undefined
    try {
      // Frames that a client sent just before it disconnected are still handled, because a page
      // that is closing cannot wait for receipts.
      for (let served = 1; !this.#context.writer.isClosedByServer; served++) {
        // Clear the variable first, so that a parse error is not attributed to the previous frame.
        frame = undefined
        frame = this.#reader.next()
        if (frame) await this.#handle(frame)
        else if (this.#pendingSends.length > 0) await this.#submitPendingSends()
        else break
        if (served % limits.maxBatchJobs === 0) {
          await this.#submitPendingSends()
          await yieldToEventLoop()
        }
      }
    } catch (error) {
      await this.#submitPendingSends()
      this.#fail(error, frame)
    }
    this.#isServing = false
    this.#inbound.served(this.#reader.unreadBytes)
    this.#socket.resume()
  }

  async #handle(frame: Frame): Promise<void> {
    if (!this.#handlers) return await this.#connect(frame)
    const { access, subscriptions } = this.#handlers
    if (frame.command === 'SEND' && !frame.headers.has('transaction')) {
      requiredHeader(frame, 'destination')
      return void this.#pendingSends.push(frame)
    }
    await this.#submitPendingSends()
    if (this.#context.writer.signal.aborted) return
    switch (frame.command) {
      case 'SUBSCRIBE':
        if (!(await access.waitUntilAllowed())) return
        return await subscriptions.add(frame, (extraHeaders) =>
          this.#acknowledge(frame, extraHeaders),
        )
      case 'UNSUBSCRIBE':
        subscriptions.remove(requiredHeader(frame, 'id'))
        return await this.#acknowledge(frame)
      case 'DISCONNECT':
        void this.#acknowledge(frame)
        return this.#context.writer.end('finished')
      default:
        throw protocolError(explainUnsupported(frame.command))
    }
  }

  async #connect({ command, headers }: Frame): Promise<void> {
    const { gateway, writer, authenticate, problemFor } = this.#context
    if (command !== 'CONNECT' && command !== 'STOMP') throw protocolError('Send CONNECT first.')
    const versions = headers.get('accept-version')?.split(',') ?? []
    if (!versions.some((offered) => offered.trim() === version)) {
      throw protocolError(`Only STOMP ${version} is supported. Send accept-version:${version}.`)
    }
    const intervals = parseHeartbeatHeader(headers.get('heart-beat'))
    this.#hasSentConnect = true
    const caller = await withCheckTimeout(authenticate(headers))
    this.#inbound.loggedIn()
    const access = new AccessMonitor(gateway, {
      signal: writer.signal,
      async check() {
        const caller = await authenticate(headers)
        if (caller.id !== session.caller.id) {
          throw new ProblemError(
            'unauthenticated',
            'The credentials now identify a different caller.',
          )
        }
        session.caller = caller
      },
      onLost(error) {
        const problem = problemFor(error)
        subscriptions.endAll(problem)
        writer.end(problem)
      },
    })
    const session: SessionContext = { ...this.#context, caller, access }
    const subscriptions = new Subscriptions(session)
    this.#handlers = { access, subscriptions, sendHandler: new SendHandler(session, subscriptions) }

    keepAlive(this.#socket, writer, intervals)
    await writer.send(encodeFrame('CONNECTED', { version, 'heart-beat': offeredHeartbeats }))
  }

  async #submitPendingSends(): Promise<void> {
    const frames = this.#pendingSends.splice(0)
    if (!this.#handlers || frames.length === 0) return
    if (!(await this.#handlers.access.waitUntilAllowed())) return
    const receipts = await this.#handlers.sendHandler.submit(frames)
    for (const [index, frame] of frames.entries()) await this.#acknowledge(frame, receipts[index])
    this.#inbound.served(this.#reader.unreadBytes)
  }

  async #acknowledge({ headers }: Frame, extraHeaders?: FrameHeaders): Promise<void> {
    const id = headers.get('receipt')
    if (id === undefined) return
    await this.#context.writer.send(encodeFrame('RECEIPT', { 'receipt-id': id, ...extraHeaders }))
  }

  #fail(error: unknown, frame?: Frame): void {
    const { writer, problemFor } = this.#context
    const problem = problemFor(error)
    const { headers, body } = problemContent(problem, {
      message: problem.detail.replaceAll('\0', ''),
      'receipt-id': frame?.headers.get('receipt'),
      version: this.#handlers ? undefined : version,
    })
    void writer.send(encodeFrame('ERROR', headers, body))
    writer.end(problem)
  }
}

function explainUnsupported(command: string): string {
  if (['CONNECT', 'STOMP'].includes(command)) return 'This client is connected already.'
  if (['ACK', 'NACK'].includes(command))
    return `Subscriptions are ack:auto, and take no ${command}.`
  if (['BEGIN', 'COMMIT', 'ABORT', 'SEND'].includes(command)) {
    return 'STOMP transactions are not supported. Each job is a transaction of its own.'
  }
  return `There is no command ${JSON.stringify(command.slice(0, 100))}.`
}
