import type { Problem } from '@inturn/client'
import type { FastifyInstance } from 'fastify'

/** Why the server ends a connection. */
export type Ending = 'finished' | 'shutdown' | Problem

/** An HTTP response or a WebSocket. */
export interface Wire {
  write(text: string, onWritten: () => void): void
  /** Closes in good order, after what was written. */
  end(why: Ending): void
  destroy(): void
  onClose(listener: () => void): void
}

export const maxUnsentChars = 64 * 1024
const stallCheckMs = 15_000
const endWithinMs = 1_000

/** The sending side of a long connection. It holds back its senders, and drops a client that stalls. */
export class Outlet {
  readonly #wire: Wire
  readonly #ending = new AbortController()
  readonly #heldBack: (() => void)[] = []
  #unsentChars = 0
  #isStalled = false
  #wasLeft = false

  constructor(wire: Wire) {
    this.#wire = wire
    wire.onClose(() => {
      this.#wasLeft ||= !this.signal.aborted
      this.#ending.abort()
    })
    this.signal.addEventListener('abort', () => this.#letGo())
    this.every(stallCheckMs, () => {
      if (this.#isStalled) this.drop()
      this.#isStalled = this.#unsentChars > 0
    })
  }

  /** Aborts once nothing more can be sent. */
  get signal(): AbortSignal {
    return this.#ending.signal
  }

  /** It was the server that ended the connection, and not the client that left. */
  get isDismissed(): boolean {
    return this.signal.aborted && !this.#wasLeft
  }

  /** Writes at once, and resolves when there is room for more. */
  async send(text: string): Promise<void> {
    if (this.signal.aborted) return
    const { length } = text
    this.#unsentChars += length
    this.#wire.write(text, () => {
      this.#unsentChars -= length
      this.#isStalled = false
      if (this.#unsentChars < maxUnsentChars) this.#letGo()
    })
    if (this.#unsentChars >= maxUnsentChars && !this.signal.aborted) {
      await new Promise<void>((resolve) => this.#heldBack.push(resolve))
    }
  }

  /** Repeats an action for as long as the connection lasts. */
  every(intervalMs: number, action: () => void): void {
    if (this.signal.aborted) return
    const timer = setInterval(action, intervalMs)
    this.signal.addEventListener('abort', () => clearInterval(timer))
  }

  end(why: Ending): void {
    if (this.signal.aborted) return
    this.#ending.abort()
    const cutOff = setTimeout(() => this.#wire.destroy(), endWithinMs)
    this.#wire.onClose(() => clearTimeout(cutOff))
    this.#wire.end(why)
  }

  drop(): void {
    this.#ending.abort()
    this.#wire.destroy()
  }

  #letGo(): void {
    for (const resolve of this.#heldBack.splice(0)) resolve()
  }
}

/** Makes outlets that end when the server begins to close, which would otherwise wait for them. */
export function outletsOf(server: FastifyInstance): (wire: Wire) => Outlet {
  const open = new Set<Outlet>()
  let isClosing = false
  server.addHook('preClose', async () => {
    isClosing = true
    for (const outlet of open) outlet.end('shutdown')
  })
  return (wire) => {
    const outlet = new Outlet(wire)
    open.add(outlet)
    outlet.signal.addEventListener('abort', () => open.delete(outlet))
    if (isClosing) outlet.end('shutdown')
    return outlet
  }
}
