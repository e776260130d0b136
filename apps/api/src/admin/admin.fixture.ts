import { defineApp, mutation, reject } from '@inturn/core'
import { startWorker } from '@inturn/worker'
import postgres from 'postgres'
import { onTestFinished } from 'vitest'
import { z } from 'zod'
import { freshStores, startApi } from '../api.fixture.ts'
import { proxyStore } from '../outage.fixture.ts'

export const adminToken = 'open-sesame'
export const readToken = 'look-only'
export const bearer = { authorization: `Bearer ${adminToken}` }

/** A server with `/admin`, on an app whose jobs fail or hang as long as the test wants. */
export async function startAdminFixture({ withRedisProxy = false } = {}) {
  const world = { isBroken: true, ran: [] as unknown[], release: () => {} }
  const released = new Promise<void>((resolve) => {
    world.release = resolve
  })
  const define = (run, options = {}) =>
    mutation({
      input: z.looseObject({ key: z.union([z.string(), z.array(z.string())]) }),
      key: ({ key }) => key,
      run,
      ...options,
    })
  const work = ({ text }) => void world.ran.push(text)
  const fragile = (input) => {
    if (world.isBroken) throw new Error(`It broke: ${input.text}`)
    work(input)
  }
  const mutations = {
    work: define(work),
    chain: define((input, { submit }) => void submit(mutations.fail, input)),
    refuse: define(({ text }) => reject(text, { nul: '\0' })),
    tidy: define(work, { onEnd: (_job, { input }) => fragile(input) }),
    hang: define(() => released),
    fail: define(fragile, { maxAttempts: 1 }),
    backOff: define(fragile, { backoffMs: 60_000 }),
    halt: define(fragile, { maxAttempts: 2, backoffMs: 1, onFailure: 'pause' }),
  }
  const newer = { fresh: define(work), work: define(work, { version: 2, upgrade: (old) => old }) }
  const app = defineApp({
    mutations: { ...mutations, ...newer },
    authenticate: ({ 'x-user': id = 'ann' }) => ({ id: String(id), plan: 'gold' }),
  })
  const stores = { ...(await freshStores()), app }
  const redis = withRedisProxy ? await proxyStore(stores.redis) : undefined
  const api = await startApi(
    {
      adminToken,
      adminReadToken: readToken,
      allowedOrigins: ['*'],
      redis: redis?.url ?? stores.redis,
    },
    stores,
  )
  const db = postgres(stores.database, { max: 1 })
  onTestFinished(async () => {
    await Promise.all([api.close(), db.end()])
    await redis?.close()
  })
  const admin = (method: string, path: string) =>
    api.send(`/admin${path}`, { method, headers: bearer })

  return {
    api,
    db,
    world,
    stores,
    redis,
    admin,
    read: async (path: string) => (await admin('GET', path)).body,
    /** Submits a job and returns its id. */
    async submit(name: string, key: string | string[], text?: string, query = '') {
      return (await api.post(`/mutations/${name}${query}`, { key, text })).body.id as string
    },
    ended: async (id: string) => (await api.get(`/jobs/${id}`, { prefer: 'wait=20' })).body,
    /** An outdated worker lacks the mutation `fresh`, and version 2 of `work`. */
    async work({ isOutdated = false, concurrency = 4 } = {}) {
      const worker = await startWorker({
        ...stores,
        app: isOutdated ? defineApp({ mutations }) : app,
        logger: { info() {}, warn() {}, error() {} },
        drainMs: 0,
        concurrency,
      })
      onTestFinished(() => worker.close())
      return worker
    },
  }
}
