// The parts of watching a key that server-sent events and STOMP subscriptions share: parsing the
// options, and sending events within the memory budget.

import { ProblemError } from '@inturn/client'
import type { StoredEvent, Watch } from '@inturn/core'
import { type MemoryBudget, Reservation } from '../limits/budget.ts'
import { overhead } from '../limits/capacity.ts'

/**
 * Passes a watch's events to `send`, a page at a time, until the watch ends or `send` returns
 * false. If the memory budget has no room for a page, the page is dropped and read again once there
 * is room.
 */
export async function deliverEvents(
  watch: Watch,
  { budget, signal }: { budget: MemoryBudget; signal: AbortSignal },
  send: (events: StoredEvent[]) => Promise<boolean>,
): Promise<void> {
  const reservation = new Reservation(budget)
  let { after } = watch

  // This is a separate function so that no page stays referenced while the loop below waits. It
  // returns the number of bytes to wait for, or undefined if delivery is over.
  async function sendWhileThereIsRoom(): Promise<number | undefined> {
    for await (const page of watch.from(after)) {
      const bytes = page.reduce((sum, event) => sum + sizeOf(event), 0)
      const isAllowed = reservation.tryResize(bytes)
      // The page may have grown since the room for it was granted.
      const events = isAllowed ? page : eventsThatFit(page, reservation.bytes)
      if (events.length === 0) return bytes
      if (!(await send(events))) return undefined
      after += events.length
      reservation.resize(0)
      if (events.length < page.length) return bytes
    }
    return undefined
  }

  try {
    while (!signal.aborted) {
      const wantedBytes = await sendWhileThereIsRoom()
      if (wantedBytes === undefined) return
      await reservation.waitFor(wantedBytes, signal)
    }
  } finally {
    reservation.close()
  }
}

function sizeOf({ dataJson, jobId }: StoredEvent): number {
  return dataJson.length + jobId.length + overhead.eventBytes
}

function eventsThatFit(events: StoredEvent[], maxBytes: number): StoredEvent[] {
  let bytes = 0
  return events.filter((event) => {
    bytes += sizeOf(event)
    return bytes <= maxBytes
  })
}

/**
 * Parses the event number after which a watch starts. `Number` alone would read an empty value as
 * 0, and `0x10` as 16.
 */
export function eventNumberOf(name: string, value: unknown): number | undefined {
  if (value === undefined) return undefined
  if (typeof value === 'string' && /^\s*\d{1,15}\s*$/.test(value)) return Number(value)
  const detail = `${name} takes one whole number: the id of the last event seen, or 0 for the start.`
  throw new ProblemError('invalid_request', detail)
}

/** Parses an option that is off unless it is given. */
export function flagOf(name: string, value: unknown): boolean {
  if (value === undefined || value === 'false') return false
  if (value === 'true') return true
  throw new ProblemError('invalid_request', `${name} takes true or false.`)
}
