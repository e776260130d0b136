import { createParser } from 'eventsource-parser'
import { checkWatchOptions, type WatchOptions } from './client.ts'
import { encodeSegment } from './encode.ts'
import { type Endpoint, HttpAttempt, Retries, RetryableError } from './http.ts'
import type { KeyEvent } from './job.ts'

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

/** Reconnects whenever the stream ends, and resumes after the last event that was yielded. */
async function* follow(
  endpoint: Endpoint,
  key: string,
  { after, signal, withJobId = false }: WatchOptions,
): AsyncGenerator<KeyEvent> {
  const route = `keys/${encodeSegment(key, 'invalid_key')}/events`
  const retryForever = { retryForMs: Number.POSITIVE_INFINITY, signal }
  let retries = new Retries({ retryForMs: endpoint.retryForMs, signal })
  let hasOpened = false
  for (;;) {
    const attempt = new HttpAttempt(endpoint, signal)
    try {
      const query = [
        ...(after === undefined ? [] : [`after=${encodeURIComponent(after)}`]),
        ...(withJobId ? ['withJobId=true'] : []),
      ].join('&')
      const path = query ? `${route}?${query}` : route
      const response = await attempt.send({ path }, 'text/event-stream')
      const openedAt = performance.now()
      for await (const { start, events } of readStream(response, attempt, withJobId)) {
        after ??= start
        // A stream that ends right after it opens causes a backoff, as a failed request does.
        const isHealthy = events.length > 0 || performance.now() - openedAt > keepAliveMs / 2
        if (isHealthy || !hasOpened) retries = new Retries(retryForever)
        hasOpened = true
        for (const event of events) {
          signal?.throwIfAborted()
          after = event.id
          yield event
        }
      }
    } catch (error) {
      attempt.close()
      await retries.after(error)
    } finally {
      attempt.close()
    }
  }
}

/**
 * Yields the events that each chunk completes, once the stream has announced its starting position.
 * It ends only by throwing.
 */
async function* readStream(
  response: Response,
  attempt: HttpAttempt,
  withJobId: boolean,
): AsyncGenerator<{ start: number; events: KeyEvent[] }> {
  const reader = (response.body as ReadableStream<Uint8Array>).getReader()
  const decoder = new TextDecoder()
  const events: KeyEvent[] = []
  const parser = createParser({
    onEvent({ id, event = 'message', data }) {
      const content = withJobId ? JSON.parse(data) : { data: JSON.parse(data) }
      events.push({ id: Number(id), type: event, ...content })
    },
  })
  let opening = ''
  let start: string | undefined
  for (;;) {
    const { done, value } = await attempt.receive(reader.read(), keepAliveMs)
    if (done) throw new RetryableError(new Error('The stream of events ended'))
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
