import { createParser } from 'eventsource-parser'
import type { WatchOptions } from './client.ts'
import { checkWatchOptions } from './client.ts'
import { encodeSegment } from './encode.ts'
import type { KeyEvent } from './event.ts'
import { type Endpoint, Exchange } from './exchange.ts'
import { Retries, Setback } from './retries.ts'

/** The API sends a comment at least this often on a quiet stream. */
const keepAliveMs = 15_000

export async function* watchKey(
  endpoint: Endpoint,
  key: string,
  options: WatchOptions = {},
): AsyncGenerator<KeyEvent> {
  checkWatchOptions(options)
  try {
    yield* follow(endpoint, key, options)
  } catch (error) {
    if (!options.signal?.aborted) throw error
  }
}

/** Opens one stream after another, each after the last event that was handed on. */
async function* follow(
  endpoint: Endpoint,
  key: string,
  { after, signal }: WatchOptions,
): AsyncGenerator<KeyEvent> {
  const route = `keys/${encodeSegment(key, 'invalid_key')}/events`
  const patiently = { retryForMs: Number.POSITIVE_INFINITY, signal }
  let retries = new Retries({ retryForMs: endpoint.retryForMs, signal })
  let hasOpened = false
  for (;;) {
    const exchange = new Exchange(endpoint, signal)
    try {
      const path = after === undefined ? route : `${route}?after=${encodeURIComponent(after)}`
      const response = await exchange.send({ path }, 'text/event-stream')
      const openedAt = performance.now()
      for await (const { start, events } of readStream(response, exchange)) {
        after ??= start
        // Streams that open only to end are backed off from, as requests that fail are.
        const isSound = events.length > 0 || performance.now() - openedAt > keepAliveMs / 2
        if (isSound || !hasOpened) retries = new Retries(patiently)
        hasOpened = true
        for (const event of events) {
          signal?.throwIfAborted()
          after = event.id
          yield event
        }
      }
    } catch (fault) {
      exchange.close()
      await retries.after(fault)
    } finally {
      exchange.close()
    }
  }
}

/** What each chunk completes, once the stream has said where it starts. It ends only by throwing. */
async function* readStream(
  response: Response,
  exchange: Exchange,
): AsyncGenerator<{ start: number; events: KeyEvent[] }> {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader()
  const decoder = new TextDecoder()
  const events: KeyEvent[] = []
  const parser = createParser({
    onEvent: ({ id, event = 'message', data }) =>
      events.push({ id: Number(id), type: event, data: JSON.parse(data) }),
  })
  let opening = ''
  let start: string | undefined
  for (;;) {
    const { done, value } = await exchange.receive(reader.read(), keepAliveMs)
    if (done) throw new Setback(new Error('The stream of events ended'))
    const text = decoder.decode(value, { stream: true })
    parser.feed(text)
    if (start === undefined) {
      // The opening block has an id and no data, and the parser reports no such block.
      opening += text
      start = /^id: ?(\d+)[\r\n]/m.exec(opening)?.[1]
    }
    if (start !== undefined) yield { start: Number(start), events: events.splice(0) }
  }
}
