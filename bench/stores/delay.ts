import { Redis } from 'ioredis'
import postgres from 'postgres'
import { startRemote } from '../processes/remote.ts'
import type { Runtime } from '../processes/runtime.ts'
import { median } from '../report/statistics.ts'
import type { DelayMethods } from './delay-process.ts'
import type { Stores, Urls } from './stores.ts'

const wantedMs = 1

export interface Delay extends AsyncDisposable {
  urls: Urls
  /** What a round trip really gains, measured on idle stores. */
  addedMs: Record<keyof Urls, number>
  set(isOn: boolean): Promise<void>
}

export async function startDelay(runtime: Runtime, stores: Stores): Promise<Delay> {
  const entry = new URL('./delay-process.ts', import.meta.url)
  const proxy = await startRemote<DelayMethods>(runtime, entry)
  async function through(direct: string): Promise<string> {
    const url = new URL(direct)
    url.port = String(await proxy.call('listenFor', Number(url.port)))
    return url.href
  }
  const direct = stores.urls
  const urls = { database: await through(direct.database), redis: await through(direct.redis) }
  const base = await roundTripsMs(direct)
  async function addedBy(holdMs: number): Promise<Delay['addedMs']> {
    await proxy.call('holdFor', holdMs)
    const { database, redis } = await roundTripsMs(urls)
    return { database: database - base.database, redis: redis - base.redis }
  }

  // The extra hop and the waking take time of their own, which comes off the hold.
  const uncorrected = await addedBy(wantedMs)
  const holdMs = Math.max(0, 2 * wantedMs - (uncorrected.database + uncorrected.redis) / 2)
  return {
    urls,
    addedMs: await addedBy(holdMs),
    set: (isOn) => proxy.call('holdFor', isOn ? holdMs : 0),
    [Symbol.asyncDispose]: proxy.stop,
  }
}

async function roundTripsMs(urls: Urls): Promise<Delay['addedMs']> {
  const sql = postgres(urls.database, { max: 1 })
  const redis = new Redis(urls.redis)
  const times = {
    database: await medianMs(() => sql`select 1`),
    redis: await medianMs(() => redis.ping()),
  }
  await Promise.all([sql.end(), redis.quit()])
  return times
}

async function medianMs(roundTrip: () => PromiseLike<unknown>): Promise<number> {
  const times: number[] = []
  while (times.length < 300) {
    const sentAt = performance.now()
    await roundTrip()
    times.push(performance.now() - sentAt)
  }
  return median(times)
}
