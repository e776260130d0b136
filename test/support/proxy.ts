import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'

export interface FaultyProxy {
  port: number
  /** Destroys the open connections. New ones are still accepted. */
  cut(): void
  /** Resets each new connection. Open ones are left alone. */
  refuse(on: boolean): void
  /** Holds bytes, and hang-ups, in both directions, and delivers them when turned off. */
  stall(on: boolean): void
  /**
   * Forwards the next request that matches, then destroys its connection in place of delivering
   * the reply, and resolves. Each chunk that a client writes is matched alone, as Latin-1.
   */
  dropReplyTo(pattern: RegExp): Promise<void>
  /** Drops all that the open connections send from now on, hang-ups included. New ones work. */
  silence(): void
  /** Sends new connections to another port. Open ones stay where they are. */
  retarget(port: number): void
  close(): Promise<void>
}

interface Drop {
  pattern: RegExp
  done(): void
}

/** A TCP proxy on loopback that fails on demand. */
export async function startProxy(targetPort: number): Promise<FaultyProxy> {
  const sockets = new Set<Socket>()
  const silenced = new WeakSet<Socket>()
  const drops: Drop[] = []
  let port = targetPort
  let refusing = false
  let held: (() => void)[] | undefined

  function pass(step: () => void): void {
    if (held) held.push(step)
    else step()
  }

  function relay(from: Socket, to: Socket, deliver: (chunk: Buffer) => void): void {
    sockets.add(from)
    from.setNoDelay()
    const forward = (step: () => void) => silenced.has(from) || pass(step)
    from.on('data', (chunk) => forward(() => deliver(chunk)))
    // Errors are the point of this proxy, and 'close' follows each.
    from.on('error', () => {})
    from.on('close', () => {
      sockets.delete(from)
      forward(() => to.destroySoon())
    })
    from.on('end', () => forward(() => to.destroySoon()))
  }

  const server = createServer({ allowHalfOpen: true }, (client) => {
    if (refusing) return void client.resetAndDestroy()
    const target = connect({ port, host: '127.0.0.1' })
    let drop: Drop | undefined
    relay(client, target, (request) => {
      const index = drops.findIndex(
        ({ pattern }) => request.toString('latin1').search(pattern) >= 0,
      )
      if (!drop && index >= 0) [drop] = drops.splice(index, 1)
      target.write(request)
    })
    relay(target, client, (reply) => {
      if (!drop) return void client.write(reply)
      client.destroy()
      target.destroy()
      drop.done()
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  function cut(): void {
    for (const socket of sockets) socket.destroy()
  }

  return {
    port: (server.address() as AddressInfo).port,
    cut,
    refuse(on) {
      refusing = on
    },
    stall(on) {
      const steps = held ?? []
      held = on ? steps : undefined
      if (!on) for (const step of steps) step()
    },
    dropReplyTo: (pattern) => new Promise((done) => drops.push({ pattern, done })),
    silence() {
      for (const socket of sockets) silenced.add(socket)
    },
    retarget(next) {
      port = next
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve))
      cut()
      await closed
    },
  }
}
