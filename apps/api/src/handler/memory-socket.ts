import { Duplex } from 'node:stream'

/** A large write is passed on in pieces, so that it completes only when most of it has been read. */
const pieceBytes = 16 * 1024

/** One end of a connection in memory, with as much of `net.Socket` as `node:http` needs. */
class MemorySocket extends Duplex {
  peer!: MemorySocket
  #resumeWrite: (() => void) | undefined
  #idleTimer: NodeJS.Timeout | undefined

  setTimeout(ms: number): this {
    clearTimeout(this.#idleTimer)
    this.#idleTimer = ms > 0 ? setTimeout(() => this.emit('timeout'), ms).unref() : undefined
    return this
  }

  override _read(): void {
    const resume = this.peer.#resumeWrite
    this.peer.#resumeWrite = undefined
    resume?.()
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: () => void): void {
    // Node's HTTP parser must not be entered again from one of its own callbacks.
    process.nextTick(() => {
      this.#idleTimer?.refresh()
      if (chunk.length === 0 || this.peer.destroyed) return done()
      const rest = chunk.subarray(pieceBytes)
      this.#resumeWrite = () => this._write(rest, encoding, done)
      if (this.peer.push(chunk.subarray(0, pieceBytes))) this.peer._read()
    })
  }

  override _final(done: () => void): void {
    this.peer.push(null)
    done()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.setTimeout(0)
    done(error)
  }
}

export function connectInMemory(): { client: Duplex; server: Duplex } {
  const [client, server] = [new MemorySocket(), new MemorySocket()]
  client.peer = server
  server.peer = client
  client.once('close', () => server.destroy())
  // A reply that was sent in full stays readable.
  server.once('close', () => server.writableFinished || client.destroy())
  return { client, server }
}
