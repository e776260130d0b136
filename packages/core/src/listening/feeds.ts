// Delivers keys' events to watchers. `Feeds` keeps one `Feed` for each watched key, which reads the
// key's new events once and shares them among its watchers.

import { setTimeout as sleep } from 'node:timers/promises'
import { type KeyEvent, ProblemError } from '@inturn/client'
import { onAbort } from '@inturn/common'
import {
  type EventCursor,
  type EventPage,
  type EventRange,
  maxBytesPerRead,
  maxEventsPerRead,
  type Pool,
  readEventRanges,
  readEvents,
  type StoredEvent,
} from '@inturn/db'
import { batched } from '../batched.ts'
import type { QueryGuard } from '../stores/stores.ts'
import type { Listen } from './announcements.ts'

/**
 * A key's events, one page at a time. Pages are read on demand, so a slow reader holds only its
 * current page. Requesting the next page empties the previous one.
 */
export interface Watch extends AsyncIterable<StoredEvent[]> {
  /** The watch starts after the event with this number. */
  readonly after: number
  /** Restarts the watch after an event that it has already reached. */
  from(after: number): AsyncIterable<StoredEvent[]>
}

/** Returns an event as server code receives it. */
export function toKeyEvent(
  { id, type, dataJson, jobId }: StoredEvent,
  withJobId = false,
): KeyEvent {
  return { id, type, data: JSON.parse(dataJson), ...(withJobId && { jobId }) }
}

const pollIntervalMs = 1_000

/**
 * Follows keys' events. Announcements deliver them quickly, and polling Postgres ensures that none
 * is missed.
 */
export class Feeds {
  readonly #readRange: (key: string) => Promise<EventRange>
  readonly #readPage: (cursor: EventCursor) => Promise<EventPage>
  readonly #listen: Listen<string>
  readonly #byKey = new Map<string, Feed>()
  #stopListening: (() => void) | undefined
  #pollTimer: NodeJS.Timeout | undefined
  #closed = false

  constructor(pool: Pool, guard: QueryGuard, listen: Listen<string>) {
    this.#listen = listen
    this.#readRange = batched((keys) => guard(readEventRanges(pool, keys)), {
      maxInFlight: 1,
      maxWeight: 1_000,
    })
    // A statement reads for only a few keys, because each may return a full page.
    this.#readPage = batched((cursors) => guard(readEvents(pool, cursors)), {
      maxInFlight: 2,
      maxWeight: 32,
    })
  }

  /**
   * Starts a watch after the event `after`, or else from now. It lasts until the signal aborts or
   * `close` is called.
   */
  async watch(key: string, after: number | undefined, signal: AbortSignal): Promise<Watch> {
    if (after !== undefined && !(Number.isSafeInteger(after) && after >= 0)) {
      throw new ProblemError(
        'invalid_request',
        '`after` takes an event number, or 0 for the start.',
      )
    }
    const range = await this.#readRange(key)
    const { last } = range
    const start = after ?? last
    // Waiting for that number would silently skip the events before it.
    if (start > last) {
      const detail = `\`after\` is ${start}, but the last event of this key is ${last}.`
      throw new ProblemError('invalid_request', detail)
    }
    if (start < range.prunedThrough) throw eventsPruned(start, range)
    const from = (reached: number): AsyncGenerator<StoredEvent[]> =>
      this.#follow(key, reached, Math.max(last, reached), signal)
    return { after: start, from, [Symbol.asyncIterator]: () => from(start) }
  }

  close(): void {
    this.#closed = true
    clearInterval(this.#pollTimer)
    this.#stopListening?.()
    for (const feed of this.#byKey.values()) feed.wake()
  }

  async *#follow(
    key: string,
    start: number,
    last: number,
    signal: AbortSignal,
  ): AsyncGenerator<StoredEvent[]> {
    const hasEnded = (): boolean => signal.aborted || this.#closed
    if (hasEnded()) return
    const feed = this.#join(key, last)
    let joined = true
    const leave = (): void => {
      if (joined && --feed.watchers === 0) this.#byKey.delete(key)
      joined = false
    }
    // An abandoned reader may never request another page, and so never reach the `finally`.
    const stopListening = onAbort(signal, leave)
    try {
      for (let after = start; !hasEnded(); ) {
        const events = await feed.eventsAfter(after, signal).then((shared) => [...shared])
        after += events.length
        if (events.length > 0 && !hasEnded()) yield events
        // A suspended generator keeps its variables, so an idle watcher would otherwise hold this
        // page in memory.
        events.length = 0
      }
    } finally {
      stopListening()
      leave()
    }
  }

  #join(key: string, last: number): Feed {
    this.#start()
    const feed = this.#byKey.get(key) ?? new Feed(last, (after) => this.#readPage({ key, after }))
    this.#byKey.set(key, feed)
    // An announcement for this key may have been missed while `last` was being read.
    if (feed.watchers++ === 0) void feed.refresh()
    return feed
  }

  #start(): void {
    if (this.#stopListening) return
    this.#pollTimer = setInterval(() => {
      for (const feed of this.#byKey.values()) feed.evictOldEvents()
      this.#checkAll()
    }, pollIntervalMs)
    this.#stopListening = this.#listen({
      onSubscribed: () => this.#checkAll(),
      onMessage: (key) => void this.#byKey.get(key)?.refresh(),
    })
  }

  #checkAll(): void {
    for (const [key, feed] of this.#byKey) {
      this.#readRange(key).then(
        ({ last }) => (last > feed.head ? feed.refresh() : undefined),
        () => {},
      )
    }
  }
}

const retryMs = 250

function eventsPruned(after: number, { prunedThrough }: EventRange): ProblemError {
  return new ProblemError(
    'events_pruned',
    `The events after ${after} have been pruned, up to ${prunedThrough}. Read the state again, and watch from there.`,
  )
}

/** Caches one key's latest events for all its watchers. Older events are read on demand. */
class Feed {
  watchers = 0
  /** The number of the latest event that has been read. */
  head: number
  readonly #read: (after: number) => Promise<EventPage>
  /** The cached events. They have no gaps, and end at `head`. */
  #recent: StoredEvent[] = []
  #headAtLastEviction: number
  #stale = false
  #refreshing = false
  readonly #wakeCallbacks = new Set<() => void>()
  readonly #catchUps = new Map<number, Promise<EventPage>>()

  constructor(head: number, read: (after: number) => Promise<EventPage>) {
    this.head = head
    this.#headAtLastEviction = head
    this.#read = read
  }

  /**
   * Waits for events after `after`, and returns them. If it returns none, call it again. Throws
   * `events_pruned` if the next event has been pruned.
   */
  async eventsAfter(after: number, signal: AbortSignal): Promise<StoredEvent[]> {
    if (after >= this.head) await this.#waitForEvents(signal)
    const missing = this.head - after
    if (missing <= 0) return []
    return missing <= this.#recent.length ? this.#recent.slice(-missing) : this.#catchUp(after)
  }

  /** Reads the new events. Calls that arrive during a read share the next read. */
  async refresh(): Promise<void> {
    this.#stale = true
    if (this.#refreshing) return
    this.#refreshing = true
    while (this.#stale && this.watchers > 0) {
      this.#stale = false
      // If this read fails, the next poll of the key's last event number triggers another.
      const page = await this.#read(this.head).catch(() => undefined)
      if (page?.pruned) this.#skipTo(page.pruned.prunedThrough)
      else if (page) this.#append(page.events)
      this.#stale ||= page?.full === true
    }
    this.#refreshing = false
  }

  /**
   * Evicts the events that were already cached at the previous call, so that an idle key uses no
   * memory.
   */
  evictOldEvents(): void {
    this.#recent = this.#recent.filter(({ id }) => id > this.#headAtLastEviction)
    this.#headAtLastEviction = this.head
  }

  /** Ends the waits in `eventsAfter`. */
  wake(): void {
    for (const wake of this.#wakeCallbacks) wake()
  }

  #append(events: readonly StoredEvent[]): void {
    if (events.length === 0) return
    // The cache holds two pages, because some watchers are still busy with the previous one.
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

  /**
   * Skips events that were pruned before the feed read them. Watchers at the old head get
   * `events_pruned` when they catch up.
   */
  #skipTo(head: number): void {
    this.#recent = []
    this.head = head
    this.#stale = true
    this.wake()
  }

  #waitForEvents(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#wakeCallbacks.delete(wake)
        stopListening()
        resolve()
      }
      this.#wakeCallbacks.add(wake)
      const stopListening = onAbort(signal, wake)
    })
  }

  // Watchers share these reads, because after a restart many of them resume from the same event.
  async #catchUp(after: number): Promise<StoredEvent[]> {
    const reading =
      this.#catchUps.get(after) ?? this.#read(after).finally(() => this.#catchUps.delete(after))
    this.#catchUps.set(after, reading)
    const page = await reading.catch(() => undefined)
    if (page?.pruned) throw eventsPruned(after, page.pruned)
    return page?.events.length ? page.events : await sleep(retryMs, [])
  }
}
