import { defineApp, mutation } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { afterAll, beforeAll, onTestFinished, vi } from 'vitest'
import { z } from 'zod'
import { type Api, type Http, mutations, startApi } from './api.fixture.ts'
import { workOn } from './worker.fixture.ts'

/** Users and keys that have lost their access. */
export const revoked = new Set<string>()

/** Keys for which `canWatch` never answers. */
export const undecided = new Set<string>()

export const liveApp = defineApp({
  mutations: {
    ...mutations,
    say: mutation({
      input: z.object({ key: z.string(), texts: z.array(z.string()), repeat: z.int().default(1) }),
      key: ({ key }) => key,
      run({ texts, repeat }, { emit, job }) {
        for (const text of texts) emit('said', text.repeat(repeat))
        return job.caller.id
      },
    }),
  },
  connectHeaders: ['X-User'],
  authenticate({ 'x-user': user, cookie }) {
    const id = String(user ?? cookie ?? 'guest')
    return revoked.has(id) ? null : { id }
  },
  async canWatch(key, { db }) {
    if (key === 'broken') throw new Error('A secret of the app.')
    if (undecided.has(key)) await new Promise(() => {})
    await db.execute(sql`select 1`)
    return !revoked.has(key)
  },
})

/** One server and one worker for all tests of a file. */
export function shareLiveApi(options: Parameters<typeof startApi>[0] = {}): Api {
  const api = {} as Api
  let worker: AsyncDisposable
  beforeAll(async () => {
    // Test files run one after another in the same process, so they share these sets.
    revoked.clear()
    undecided.clear()
    Object.assign(api, await startApi({ app: liveApp, ...options }))
    worker = await workOn({ stores: { ...api.stores, app: liveApp } })
  })
  afterAll(async () => void (await Promise.all([worker[Symbol.asyncDispose](), api.close()])))
  return api
}

/** Resolves once the events are committed. */
export async function say(http: Http, key: string, texts: string[], repeat = 1): Promise<void> {
  const { body } = await http.post('/mutations/say', { key, texts, repeat }, { prefer: 'wait=30' })
  if (body.status !== 'committed') throw new Error(JSON.stringify(body))
}

/** Lets a test skip ahead the repeating timers of the connections that it opens from now on. */
export function controlIntervals(): (ms: number) => Promise<unknown> {
  const { clearInterval: clearReal } = globalThis
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  const { clearInterval: clearFake } = globalThis
  // Connections of earlier tests may end during this one.
  globalThis.clearInterval = (timer) =>
    (timer && 'id' in Object(timer) ? clearFake : clearReal)(timer)
  onTestFinished(() => {
    globalThis.clearInterval = clearFake
    vi.useRealTimers()
  })
  return (ms) => vi.advanceTimersByTimeAsync(ms)
}
