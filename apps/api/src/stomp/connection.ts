import type { Socket } from 'node:net'
import { setImmediate as otherWork } from 'node:timers/promises'
import type { WebSocket } from '@fastify/websocket'
import { limits, ProblemError } from '@inturn/client'
import { Access, inTime } from '../callers/access.ts'
import { tooManyBytes } from '../limits/capacity.ts'
import {
  encodeFrame,
  type Frame,
  type FrameHeaders,
  problemContent,
  protocolFault,
  requiredHeader,
} from './frame.ts'
import { FrameReader } from './frame-reader.ts'
import { keepAlive, offeredHeartbeats, readPace } from './heartbeats.ts'
import { Inflow } from './inflow.ts'
import type { Link, Peer } from './peer.ts'
import { Sends } from './sends.ts'
import { Subscriptions } from './subscriptions.ts'

interface Session {
  access: Access
  subscriptions: Subscriptions
  sends: Sends
}

const version = '1.2'
const connectWithinMs = 15_000

/** One client's frames, served strictly in the order sent. */
export class Connection {
  readonly #socket: WebSocket
  readonly #link: Link
  readonly #inflow: Inflow
  readonly #reader = new FrameReader()
  /** SENDs that follow one another, which share one insert. */
  readonly #gathered: Frame[] = []
  #session: Session | undefined
  #hasSentConnect = false
  #isServing = false

  constructor(socket: WebSocket, tcp: Socket | undefined, link: Link) {
    this.#socket = socket
    this.#link = link
    this.#inflow = new Inflow(socket, tcp, link.capacity, () => {
      if (!link.outlet.signal.aborted) this.#fail(tooManyBytes())
      // ws would go on gathering the message until the connection has closed.
      tcp?.pause()
    })
  }

  listen(): void {
    const { outlet } = this.#link
    this.#socket.on('message', (bytes: Buffer) => {
      if (outlet.signal.aborted) return
      this.#reader.push(bytes)
      if (this.#reader.unreadBytes > limits.maxFrameBytes) this.#socket.pause()
      if (!this.#isServing) void this.#serve()
    })
    outlet.every(connectWithinMs, () => {
      if (this.#hasSentConnect) return
      this.#fail(protocolFault(`No CONNECT came within ${connectWithinMs} ms.`))
    })
  }

  async #serve(): Promise<void> {
    this.#isServing = true
    let frame: Frame | undefined
    try {
      // What a client sent just before it left is still served: a closing page waits for nothing.
      for (let served = 1; !this.#link.outlet.isDismissed; served++) {
        // Cleared first, so that a frame that cannot be read is not blamed on the one before.
        frame = undefined
        frame = this.#reader.next()
        if (frame) await this.#handle(frame)
        else if (this.#gathered.length > 0) await this.#submitGathered()
        else break
        if (served % limits.maxBatchJobs === 0) {
          await this.#submitGathered()
          await otherWork()
        }
      }
    } catch (error) {
      await this.#submitGathered()
      this.#fail(error, frame)
    }
    this.#isServing = false
    this.#inflow.served(this.#reader.unreadBytes)
    this.#socket.resume()
  }

  async #handle(frame: Frame): Promise<void> {
    if (!this.#session) return await this.#connect(frame)
    const { access, subscriptions } = this.#session
    if (frame.command === 'SEND' && !frame.headers.has('transaction')) {
      requiredHeader(frame, 'destination')
      return void this.#gathered.push(frame)
    }
    await this.#submitGathered()
    if (this.#link.outlet.signal.aborted) return
    switch (frame.command) {
      case 'SUBSCRIBE':
        if (!(await access.holds())) return
        return await subscriptions.add(frame, (about) => this.#acknowledge(frame, about))
      case 'UNSUBSCRIBE':
        subscriptions.remove(requiredHeader(frame, 'id'))
        return await this.#acknowledge(frame)
      case 'DISCONNECT':
        void this.#acknowledge(frame)
        return this.#link.outlet.end('finished')
      default:
        throw protocolFault(whyUnserved(frame.command))
    }
  }

  async #connect({ command, headers }: Frame): Promise<void> {
    const { gateway, outlet, authenticate, problemFor } = this.#link
    if (command !== 'CONNECT' && command !== 'STOMP') throw protocolFault('Send CONNECT first.')
    const versions = headers.get('accept-version')?.split(',') ?? []
    if (!versions.some((offered) => offered.trim() === version)) {
      throw protocolFault(`Only STOMP ${version} is spoken here. Send accept-version:${version}.`)
    }
    const pace = readPace(headers.get('heart-beat'))
    this.#hasSentConnect = true
    const caller = await inTime(authenticate(headers))
    this.#inflow.loggedIn()
    const access = new Access(gateway, {
      signal: outlet.signal,
      async check() {
        const caller = await authenticate(headers)
        if (caller.id !== peer.caller.id) {
          throw new ProblemError('unauthenticated', 'The credentials now name another caller.')
        }
        peer.caller = caller
      },
      onLost(error) {
        const problem = problemFor(error)
        subscriptions.endAll(problem)
        outlet.end(problem)
      },
    })
    const peer: Peer = { ...this.#link, caller, access }
    const subscriptions = new Subscriptions(peer)
    this.#session = { access, subscriptions, sends: new Sends(peer, subscriptions) }

    keepAlive(this.#socket, outlet, pace)
    await outlet.send(encodeFrame('CONNECTED', { version, 'heart-beat': offeredHeartbeats }))
  }

  async #submitGathered(): Promise<void> {
    const frames = this.#gathered.splice(0)
    if (!this.#session || frames.length === 0) return
    if (!(await this.#session.access.holds())) return
    const receipts = await this.#session.sends.submit(frames)
    for (const [index, frame] of frames.entries()) await this.#acknowledge(frame, receipts[index])
    this.#inflow.served(this.#reader.unreadBytes)
  }

  async #acknowledge({ headers }: Frame, about?: FrameHeaders): Promise<void> {
    const id = headers.get('receipt')
    if (id === undefined) return
    await this.#link.outlet.send(encodeFrame('RECEIPT', { 'receipt-id': id, ...about }))
  }

  #fail(error: unknown, frame?: Frame): void {
    const { outlet, problemFor } = this.#link
    const problem = problemFor(error)
    const { headers, body } = problemContent(problem, {
      message: problem.detail.replaceAll('\0', ''),
      'receipt-id': frame?.headers.get('receipt'),
      version: this.#session ? undefined : version,
    })
    void outlet.send(encodeFrame('ERROR', headers, body))
    outlet.end(problem)
  }
}

function whyUnserved(command: string): string {
  if (['CONNECT', 'STOMP'].includes(command)) return 'This client is connected already.'
  if (['ACK', 'NACK'].includes(command))
    return `Subscriptions are ack:auto, and take no ${command}.`
  if (['BEGIN', 'COMMIT', 'ABORT', 'SEND'].includes(command)) {
    return 'STOMP transactions are not supported. Each job is a transaction of its own.'
  }
  return `There is no command ${JSON.stringify(command.slice(0, 100))}.`
}
