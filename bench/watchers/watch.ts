import { connect, type Socket } from 'node:net'
import { onOneKey } from '../load/jobs.ts'
import { sharedNow } from '../processes/clock.ts'
import { keyOf } from '../work/job.ts'
import { auditRecording, type Recording } from './recording.ts'

export interface Audience {
  httpPort: number
  watchers: number
  /** How many each is to receive. */
  events: number
}

/** Longer than an event with its framing. */
const tailChars = 128

/**
 * Gives, for each watcher, when each event arrived. Streams are only recorded while they run: to
 * parse a thousand in one process takes most of a core, and its backlog would count as their delay.
 */
export async function watch(
  { httpPort, watchers, events }: Audience,
  onAllWatching: () => void,
): Promise<Float64Array[]> {
  const path = `/keys/${encodeURIComponent(keyOf(onOneKey().account))}/events`
  const lastEvent = RegExp(`\nid: ${events}\n.+\n.+\n\n`)
  const buffer = Buffer.alloc(64 * 1024)
  const sockets: Socket[] = []
  let watching = 0

  const record = (): Promise<Recording> =>
    new Promise((resolve, reject) => {
      const reads: Recording = []
      let tail = ''
      function callback(bytes: number): boolean {
        const text = buffer.toString('latin1', 0, bytes)
        if (reads.push({ at: sharedNow(), text }) === 1) {
          if (!text.startsWith('HTTP/1.1 200')) reject(new Error(`A watcher got ${text}`))
          if (++watching === watchers) onAllWatching()
        }
        tail = (tail + text).slice(-tailChars)
        if (lastEvent.test(tail)) resolve(reads)
        return true
      }
      const socket = connect({ host: '127.0.0.1', port: httpPort, onread: { buffer, callback } })
      socket.on('error', reject)
      socket.on('close', () => reject(new Error('Audit: a watcher was cut off.')))
      socket.write(`GET ${path} HTTP/1.1\r\nhost: 127.0.0.1:${httpPort}\r\n\r\n`)
      sockets.push(socket)
    })

  const recordings = await Promise.all(Array.from({ length: watchers }, record))
  for (const socket of sockets) socket.destroy()
  return recordings.map(auditRecording)
}
