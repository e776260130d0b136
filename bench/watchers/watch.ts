import { get } from 'node:http'
import { createParser } from 'eventsource-parser'
import { onOneKey } from '../load/jobs.ts'
import { sharedNow } from '../processes/clock.ts'
import { keyOf, openingBalance } from '../work/job.ts'

export interface Audience {
  httpPort: number
  watchers: number
  /** How many each is to receive. */
  events: number
}

/** Gives, for each watcher, when each event arrived. Rejects at the first that is out of place. */
export async function watch(
  { httpPort, watchers, events }: Audience,
  onAllWatching: () => void,
): Promise<Float64Array[]> {
  const key = encodeURIComponent(keyOf(onOneKey().account))
  const url = `http://127.0.0.1:${httpPort}/keys/${key}/events`
  const hangUp: (() => void)[] = []
  let watching = 0

  const follow = (): Promise<Float64Array> =>
    new Promise((resolve, reject) => {
      const fail = (what: string): void => reject(new Error(`Audit: a watcher ${what}.`))
      const arrivals = new Float64Array(events)
      let received = 0
      const parser = createParser({
        onEvent({ id, event, data }) {
          arrivals[received++] = sharedNow()
          // Every job takes 1, so the balance ties an event's number to its commit.
          const isNext =
            id === String(received) && JSON.parse(data).balance === openingBalance - received
          if (!isNext) fail(`expected event ${received}, and got ${id}: ${event} ${data}`)
          if (received === events) resolve(arrivals)
        },
      })
      const request = get(url, { agent: false }, (response) => {
        if (response.statusCode !== 200) return fail(`got the status ${response.statusCode}`)
        response.setEncoding('utf8').on('data', (text: string) => parser.feed(text))
        response.on('close', () => fail(`was cut off after ${received} of ${events} events`))
        if (++watching === watchers) onAllWatching()
      }).on('error', reject)
      hangUp.push(() => request.destroy())
    })

  const arrivals = await Promise.all(Array.from({ length: watchers }, follow))
  for (const end of hangUp) end()
  return arrivals
}
