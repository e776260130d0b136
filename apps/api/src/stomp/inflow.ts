import type { Socket } from 'node:net'
import type { WebSocket } from '@fastify/websocket'
import { Hold } from '../limits/budget.ts'
import type { Capacity } from '../limits/capacity.ts'

/** A client's control frame has two bytes of head and four of mask. */
const controlFrameBytes = 6

/**
 * Counts the bytes that a client has sent and that have not been served. It listens to the TCP
 * socket, because ws gathers a whole message before it reports any of it.
 */
export class Inflow {
  readonly #capacity: Capacity
  readonly #onOverflow: () => void
  #hold: Hold
  #arrivingBytes = 0
  #unservedBytes = 0
  #isClosed = false

  constructor(
    socket: WebSocket,
    tcp: Socket | undefined,
    capacity: Capacity,
    onOverflow: () => void,
  ) {
    this.#capacity = capacity
    this.#onOverflow = onOverflow
    this.#hold = new Hold(capacity.logins)
    tcp?.prependListener('data', ({ length }: Buffer) => {
      this.#arrivingBytes += length
      this.#count()
    })
    socket.on('message', ({ length }: Buffer) => {
      this.#arrivingBytes = 0
      this.#unservedBytes += length
      this.#count()
    })
    const onControlFrame = ({ length }: Buffer): void => {
      this.#arrivingBytes = Math.max(0, this.#arrivingBytes - length - controlFrameBytes)
      this.#count()
    }
    socket.on('ping', onControlFrame).on('pong', onControlFrame)
    socket.once('close', () => {
      this.#isClosed = true
      this.#hold.close()
    })
  }

  /** From now on, the client shares the budget of HTTP requests. */
  loggedIn(): void {
    if (this.#isClosed) return
    this.#hold.close()
    this.#hold = new Hold(this.#capacity.requests)
    this.#count()
  }

  /** Everything has been served, except this many bytes. */
  served(unreadBytes: number): void {
    this.#unservedBytes = unreadBytes
    this.#count()
  }

  #count(): void {
    const bytes = this.#arrivingBytes + this.#unservedBytes
    if (!this.#hold.tryResize(bytes)) this.#onOverflow()
  }
}
