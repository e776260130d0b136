import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { offer } from '../processes/remote.ts'

/** Sockets are not read during a nap, so this bounds how late an arrival is noticed. */
const longestNapMs = 0.15
const nobodyWakesThis = new Int32Array(new SharedArrayBuffer(4))
const held: { dueAt: number; deliver(): void }[] = []
let holdMs = 0

function hold(deliver: () => void): void {
  if (held.push({ dueAt: performance.now() + holdMs, deliver }) === 1) setImmediate(deliverDue)
}

// Timers count whole milliseconds, and spinning would take a core from the contenders.
function deliverDue(): void {
  const napMs = Math.min((held[0]?.dueAt ?? 0) - performance.now(), longestNapMs)
  if (napMs > 0) Atomics.wait(nobodyWakesThis, 0, 0, napMs)
  while (held[0] && held[0].dueAt <= performance.now()) held.shift()?.deliver()
  if (held.length > 0) setImmediate(deliverDue)
}

/** Requests bear the whole delay, and replies none: a round trip cannot tell. */
function relay(client: Socket, port: number): void {
  const store = connect({ host: '127.0.0.1', port, noDelay: true })
  client.on('data', (chunk) => hold(() => store.write(chunk)))
  client.on('close', () => hold(() => store.end()))
  client.on('error', () => store.destroy())
  store.on('error', () => client.destroy())
  store.pipe(client)
}

const methods = {
  async listenFor(port: number) {
    const server = createServer({ noDelay: true }, (client) => relay(client, port))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return (server.address() as AddressInfo).port
  },
  holdFor(ms: number) {
    holdMs = ms
  },
}

export type DelayMethods = typeof methods

offer(methods)
