import { setTimeout as sleep } from 'node:timers/promises'
import { ProblemError } from '@inturn/client'
import { onAbort } from '@inturn/common'
import {
  type EventPage,
  type EventRange,
  maxBytesPerRead,
  maxEventsPerRead,
  type StoredEvent,
} from '@inturn/db'

const retryMs = 250

export function eventsPruned(after: number, { prunedThrough }: EventRange): ProblemError {
  return new ProblemError(
    'events_pruned',
    `The events after ${after} have been pruned, up to ${prunedThrough}. Read the state again, and watch from there.`,
  )
}

/** One key's latest events, read once for all its watchers. Older ones are read when asked for. */
export class Feed {
  watchers = 0
  /** The number of the latest event that has been read. */
  head: number
  readonly #read: (after: number) => Promise<EventPage>
  /** Gapless, up to the head. */
  #recent: StoredEvent[] = []
  #headAtLastAgeing: number
  #stale = false
  #refreshing = false
  readonly #waking = new Set<() => void>()
  readonly #catchUps = new Map<number, Promise<EventPage>>()

  constructor(head: number, read: (after: number) => Promise<EventPage>) {
    this.head = head
    this.#headAtLastAgeing = head
    this.#read = read
  }

  /**
   * The events that follow `after`, once there are any. It may also give none: ask again.
   * Throws `events_pruned` if the next one is gone.
   */
  async following(after: number, signal: AbortSignal): Promise<StoredEvent[]> {
    if (after >= this.head) await this.#growth(signal)
    const missing = this.head - after
    if (missing <= 0) return []
    return missing <= this.#recent.length ? this.#recent.slice(-missing) : this.#catchUp(after)
  }

  /** Reads what is new. Hints that come meanwhile share the next read. */
  async refresh(): Promise<void> {
    this.#stale = true
    if (this.#refreshing) return
    this.#refreshing = true
    while (this.#stale && this.watchers > 0) {
      this.#stale = false
      // The next look at the key's counter makes up for a read that fails.
      const page = await this.#read(this.head).catch(() => undefined)
      if (page?.pruned) this.#skipTo(page.pruned.prunedThrough)
      else if (page) this.#append(page.events)
      this.#stale ||= page?.full === true
    }
    this.#refreshing = false
  }

  /** Forgets what was here at the last call, so that a quiet key holds nothing. */
  age(): void {
    this.#recent = this.#recent.filter(({ id }) => id > this.#headAtLastAgeing)
    this.#headAtLastAgeing = this.head
  }

  /** Ends the waits in `following`. */
  wake(): void {
    for (const wake of this.#waking) wake()
  }

  #append(events: readonly StoredEvent[]): void {
    if (events.length === 0) return
    // Room for a page, and for those who are still busy with the one before.
    const recent = this.#recent.concat(events).slice(-2 * maxEventsPerRead)
    let length = 0
    const lastTooMany = recent.findLastIndex(({ dataJson }) => {
      length += dataJson.length
      return length > 2 * maxBytesPerRead
    })
    this.#recent = recent.slice(lastTooMany + 1)
    this.head += events.length
    this.wake()
  }

  /** Pruning has overtaken the feed. Those who wait at the old head find that out by catching up. */
  #skipTo(head: number): void {
    this.#recent = []
    this.head = head
    this.#stale = true
    this.wake()
  }

  #growth(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waking.delete(wake)
        stopListening()
        resolve()
      }
      this.#waking.add(wake)
      const stopListening = onAbort(signal, wake)
    })
  }

  // After a restart, a crowd resumes from the same place.
  async #catchUp(after: number): Promise<StoredEvent[]> {
    const reading =
      this.#catchUps.get(after) ?? this.#read(after).finally(() => this.#catchUps.delete(after))
    this.#catchUps.set(after, reading)
    const page = await reading.catch(() => undefined)
    if (page?.pruned) throw eventsPruned(after, page.pruned)
    return page?.events.length ? page.events : await sleep(retryMs, [])
  }
}
