import { openingBalance } from '../work/job.ts'

/** An HTTP response, as one socket read it. */
export type Recording = { at: number; text: string }[]

/** The API writes whole events, so HTTP's chunk sizes stand between them and need no decoding. */
const eventPattern = /^id: (\d+)\nevent: .+\ndata: (.+)\n\n/gm

/** Gives the time at which each event was complete. Throws at the first that is out of place. */
export function auditRecording(reads: Recording): Float64Array {
  const arrivals: number[] = []
  let unread = ''
  for (const { at, text } of reads) {
    unread += text
    let end = 0
    for (const { 0: whole, 1: id, 2: data = '', index } of unread.matchAll(eventPattern)) {
      const expected = arrivals.push(at)
      // Every job takes 1, so the balance ties an event's number to its commit.
      if (Number(id) !== expected || JSON.parse(data).balance !== openingBalance - expected) {
        throw new Error(`Audit: a watcher expected event ${expected}, and got ${id} with ${data}.`)
      }
      end = index + whole.length
    }
    unread = unread.slice(end)
  }
  return Float64Array.from(arrivals)
}
