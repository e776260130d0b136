import type { WebSocket } from '@fastify/websocket'
import type { ConnectionWriter } from '../events/connection-writer.ts'
import { protocolError } from './frame.ts'

const minBeatMs = 1_000
const maxQuietMs = 15_000

/**
 * The `heart-beat` header of CONNECTED. The server follows the client's intervals down to this
 * minimum.
 */
export const offeredHeartbeats = `${minBeatMs},${minBeatMs}`

export interface HeartbeatIntervals {
  /**
   * How often the client will send heartbeats, and how often it wants to receive them. 0 means
   * never.
   */
  sendsMs: number
  wantsMs: number
}

export function parseHeartbeatHeader(header = '0,0'): HeartbeatIntervals {
  const [, sends, wants] = /^\s*(\d+)\s*,\s*(\d+)\s*$/.exec(header) ?? []
  if (!sends)
    throw protocolError('heart-beat takes two numbers of milliseconds, as in 10000,10000.')
  return { sendsMs: Number(sends), wantsMs: Number(wants) }
}

/** Sends heartbeats, and drops a client that has gone silent. */
export function keepAlive(
  socket: WebSocket,
  writer: ConnectionWriter,
  { sendsMs, wantsMs }: HeartbeatIntervals,
): void {
  if (wantsMs > 0) {
    const beatMs = Math.min(0.9 * Math.max(wantsMs, minBeatMs), maxQuietMs)
    writer.every(beatMs, () => void writer.send('\n'))
  }

  let silentChecks = 0
  const markAlive = (): void => {
    silentChecks = 0
  }
  socket.on('message', markAlive).on('pong', markAlive)
  const checkEveryMs =
    sendsMs > 0 ? Math.min(2 * Math.max(sendsMs, minBeatMs), maxQuietMs) : maxQuietMs
  writer.every(checkEveryMs, () => {
    if (socket.isPaused) markAlive()
    // A browser throttles the timers of a background tab, which stops its heartbeats, but the tab
    // still answers a ping.
    if (silentChecks === 1) socket.ping()
    if (silentChecks === 2) writer.drop()
    silentChecks++
  })
}
