import type { Problem } from '@inturn/client'
import type { FastifyInstance } from 'fastify'

/** Why the server ends a connection. */
export type CloseReason = 'finished' | 'shutdown' | Problem

/** The operations that an HTTP response and a WebSocket have in common. */
export interface Transport {
  write(text: string, onWritten: () => void): void
  /** Closes gracefully, after everything that was written has been sent. */
  end(reason: CloseReason): void
  destroy(): void
  onClose(listener: () => void): void
}

export const maxUnsentChars = 64 * 1024
const stallCheckMs = 15_000
const endWithinMs = 1_000

/**
 * The sending side of an event stream or a WebSocket. It applies backpressure to its callers, and
 * disconnects a client that stops reading.
 */
export class ConnectionWriter {
  readonly #transport: Transport
  readonly #abortController = new AbortController()
  readonly #waiters: (() => void)[] = []
  #unsentChars = 0
  #isStalled = false
  #isClosedByClient = false

  constructor(transport: Transport) {
    this.#transport = transport
    transport.onClose(() => {
      this.#isClosedByClient ||= !this.signal.aborted
      this.#abortController.abort()
    })
    this.signal.addEventListener('abort', () => this.#wakeWaiters())
    this.every(stallCheckMs, () => {
      if (this.#isStalled) this.drop()
      this.#isStalled = this.#unsentChars > 0
    })
  }

  /** Aborts once nothing more can be sent. */
  get signal(): AbortSignal {
    return this.#abortController.signal
  }

  /** True if the server ended the connection, and false if it is open or the client closed it. */
  get isClosedByServer(): boolean {
    return this.signal.aborted && !this.#isClosedByClient
  }

  /** Writes immediately, and resolves when the send buffer has room for more. */
  async send(text: string): Promise<void> {
    if (this.signal.aborted) return
    const { length } = text
    this.#unsentChars += length
    this.#transport.write(text, () => {
      this.#unsentChars -= length
      this.#isStalled = false
      if (this.#unsentChars < maxUnsentChars) this.#wakeWaiters()
    })
    if (this.#unsentChars >= maxUnsentChars && !this.signal.aborted) {
      await new Promise<void>((resolve) => this.#waiters.push(resolve))
    }
  }

  /** Repeats an action for as long as the connection lasts. */
  every(intervalMs: number, action: () => void): void {
    if (this.signal.aborted) return
    const timer = setInterval(action, intervalMs)
    this.signal.addEventListener('abort', () => clearInterval(timer))
  }

  end(reason: CloseReason): void {
    if (this.signal.aborted) return
    this.#abortController.abort()
    const cutOff = setTimeout(() => this.#transport.destroy(), endWithinMs)
    this.#transport.onClose(() => clearTimeout(cutOff))
    this.#transport.end(reason)
  }

  drop(): void {
    this.#abortController.abort()
    this.#transport.destroy()
  }

  #wakeWaiters(): void {
    for (const resolve of this.#waiters.splice(0)) resolve()
  }
}

/**
 * Returns a function that creates writers. They all end when the server begins to close, because
 * the server would otherwise wait for them.
 */
export function writerFactory(server: FastifyInstance): (transport: Transport) => ConnectionWriter {
  const open = new Set<ConnectionWriter>()
  let isClosing = false
  server.addHook('preClose', async () => {
    isClosing = true
    for (const writer of open) writer.end('shutdown')
  })
  return (transport) => {
    const writer = new ConnectionWriter(transport)
    open.add(writer)
    writer.signal.addEventListener('abort', () => open.delete(writer))
    if (isClosing) writer.end('shutdown')
    return writer
  }
}
