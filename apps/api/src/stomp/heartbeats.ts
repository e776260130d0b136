import type { WebSocket } from '@fastify/websocket'
import type { Outlet } from '../events/outlet.ts'
import { protocolFault } from './frame.ts'

const minBeatMs = 1_000
const maxQuietMs = 15_000

/** The `heart-beat` of CONNECTED: the client's own pace, down to this. */
export const offeredHeartbeats = `${minBeatMs},${minBeatMs}`

export interface Pace {
  /** How often the client will send, and how often it wants to hear. 0 is never. */
  sendsMs: number
  wantsMs: number
}

export function readPace(header = '0,0'): Pace {
  const [, sends, wants] = /^\s*(\d+)\s*,\s*(\d+)\s*$/.exec(header) ?? []
  if (!sends)
    throw protocolFault('heart-beat takes two numbers of milliseconds, as in 10000,10000.')
  return { sendsMs: Number(sends), wantsMs: Number(wants) }
}

/** Sends heartbeats, and drops a client that has gone silent. */
export function keepAlive(socket: WebSocket, outlet: Outlet, { sendsMs, wantsMs }: Pace): void {
  if (wantsMs > 0) {
    const beatMs = Math.min(0.9 * Math.max(wantsMs, minBeatMs), maxQuietMs)
    outlet.every(beatMs, () => void outlet.send('\n'))
  }

  let quietSpells = 0
  const hear = (): void => {
    quietSpells = 0
  }
  socket.on('message', hear).on('pong', hear)
  const spellMs = sendsMs > 0 ? Math.min(2 * Math.max(sendsMs, minBeatMs), maxQuietMs) : maxQuietMs
  outlet.every(spellMs, () => {
    if (socket.isPaused) hear()
    // A background tab's timers stall, and its heartbeats with them, but it still answers a ping.
    if (quietSpells === 1) socket.ping()
    if (quietSpells === 2) outlet.drop()
    quietSpells++
  })
}
