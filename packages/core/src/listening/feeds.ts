import { ProblemError } from '@inturn/client'
import { onAbort } from '@inturn/common'
import {
  type EventCursor,
  type EventPage,
  type EventRange,
  type Pool,
  readEventRanges,
  readEvents,
  type StoredEvent,
} from '@inturn/db'
import { batched } from '../batched.ts'
import type { Reach } from '../stores/stores.ts'
import type { Listen } from './announcements.ts'
import { eventsPruned, Feed } from './feed.ts'

/**
 * A key's events, a page at a time. They are read as they are pulled, so a slow reader holds only
 * its current page. Pulling the next page empties the one before.
 */
export interface Watch extends AsyncIterable<StoredEvent[]> {
  /** The number of the event that comes before the first. */
  readonly after: number
  /** The same watch, from an event that it has reached. */
  from(after: number): AsyncIterable<StoredEvent[]>
}

const rereadEveryMs = 1_000

/** Follows keys' events. Announcements make that prompt; rereading Postgres makes it certain. */
export class Feeds {
  readonly #readRange: (key: string) => Promise<EventRange>
  readonly #readPage: (cursor: EventCursor) => Promise<EventPage>
  readonly #listen: Listen<string>
  readonly #byKey = new Map<string, Feed>()
  #stopListening: (() => void) | undefined
  #rereading: NodeJS.Timeout | undefined
  #closed = false

  constructor(pool: Pool, reach: Reach, listen: Listen<string>) {
    this.#listen = listen
    this.#readRange = batched((keys) => reach(readEventRanges(pool, keys)), {
      maxInFlight: 1,
      maxWeight: 1_000,
    })
    // Few at once, since each may bring a full page.
    this.#readPage = batched((cursors) => reach(readEvents(pool, cursors)), {
      maxInFlight: 2,
      maxWeight: 32,
    })
  }

  /** From now, unless `after` is given. It goes on until the signal aborts or the feeds close. */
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
    // To wait for that number would silently skip the events up to it.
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
    clearInterval(this.#rereading)
    this.#stopListening?.()
    for (const feed of this.#byKey.values()) feed.wake()
  }

  async *#follow(
    key: string,
    start: number,
    last: number,
    signal: AbortSignal,
  ): AsyncGenerator<StoredEvent[]> {
    const isOver = (): boolean => signal.aborted || this.#closed
    if (isOver()) return
    const feed = this.#join(key, last)
    let joined = true
    const leave = (): void => {
      if (joined && --feed.watchers === 0) this.#byKey.delete(key)
      joined = false
    }
    // A reader that is dropped may never pull again, and so never reach the `finally`.
    const stopListening = onAbort(signal, leave)
    try {
      for (let after = start; !isOver(); ) {
        const events = await feed.following(after, signal).then((shared) => [...shared])
        after += events.length
        if (events.length > 0 && !isOver()) yield events
        // A suspended function keeps its last variables, so an idle watcher would keep this page.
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
    // Nobody listened for this key while `last` was on its way.
    if (feed.watchers++ === 0) void feed.refresh()
    return feed
  }

  #start(): void {
    if (this.#stopListening) return
    this.#rereading = setInterval(() => {
      for (const feed of this.#byKey.values()) feed.age()
      this.#checkAll()
    }, rereadEveryMs)
    this.#stopListening = this.#listen({
      onListening: () => this.#checkAll(),
      onNews: (key) => void this.#byKey.get(key)?.refresh(),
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
