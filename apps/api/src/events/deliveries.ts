import type { StoredEvent, Watch } from '@inturn/core'
import { type Budget, Hold } from '../limits/budget.ts'
import { weights } from '../limits/capacity.ts'

/**
 * Hands a watch's events to `send`, a page at a time, until the watch ends or `send` returns false.
 * A watcher that finds no room for its page lets go of it, waits, and then reads it again.
 */
export async function deliverEvents(
  watch: Watch,
  { budget, signal }: { budget: Budget; signal: AbortSignal },
  send: (events: StoredEvent[]) => Promise<boolean>,
): Promise<void> {
  const hold = new Hold(budget)
  let { after } = watch

  // A function of its own, so that no page stays referenced during the wait.
  async function sendWhileThereIsRoom(): Promise<number | undefined> {
    for await (const page of watch.from(after)) {
      const bytes = page.reduce((sum, event) => sum + sizeOf(event), 0)
      const isAllowed = hold.tryResize(bytes)
      // The page may have grown since the room for it was granted.
      const events = isAllowed ? page : leading(page, hold.bytes)
      if (events.length === 0) return bytes
      if (!(await send(events))) return undefined
      after += events.length
      hold.resize(0)
      if (events.length < page.length) return bytes
    }
    return undefined
  }

  try {
    while (!signal.aborted) {
      const wantedBytes = await sendWhileThereIsRoom()
      if (wantedBytes === undefined) return
      await hold.waitFor(wantedBytes, signal)
    }
  } finally {
    hold.close()
  }
}

function sizeOf({ dataJson }: StoredEvent): number {
  return dataJson.length + weights.eventBytes
}

function leading(events: StoredEvent[], maxBytes: number): StoredEvent[] {
  let bytes = 0
  return events.filter((event) => {
    bytes += sizeOf(event)
    return bytes <= maxBytes
  })
}
