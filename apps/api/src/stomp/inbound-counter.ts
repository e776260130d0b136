import type { Socket } from 'node:net'
import type { WebSocket } from '@fastify/websocket'
import { Reservation } from '../limits/budget.ts'
import type { Capacity } from '../limits/capacity.ts'

/** A client's WebSocket control frame has a 2-byte header and a 4-byte mask. */
const controlFrameBytes = 6

/**
 * Counts the bytes that a client has sent, and the server has not yet handled, against a memory
 * budget. It listens to the TCP socket, because ws buffers a whole message before it emits any of
 * it.
 */
export class InboundCounter {
  readonly #capacity: Capacity
  readonly #onOverflow: () => void
  #reservation: Reservation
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
    this.#reservation = new Reservation(capacity.logins)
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
      this.#reservation.close()
    })
  }

  /**
   * Moves the client from the budget for logins to the budget that it shares with HTTP requests.
   */
  loggedIn(): void {
    if (this.#isClosed) return
    this.#reservation.close()
    this.#reservation = new Reservation(this.#capacity.requests)
    this.#count()
  }

  /** Records that all received bytes have been handled, except for `unreadBytes`. */
  served(unreadBytes: number): void {
    this.#unservedBytes = unreadBytes
    this.#count()
  }

  #count(): void {
    const bytes = this.#arrivingBytes + this.#unservedBytes
    if (!this.#reservation.tryResize(bytes)) this.#onOverflow()
  }
}
