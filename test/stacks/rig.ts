import { randomUUID } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { testRedisUrl } from '@inturn/test-support/stores'
import { defineApp, effect, mutation } from 'inturn'
import { joinJobs } from 'inturn/pg'
import { startTestApp, type TestApp } from 'inturn/testing'
import pg from 'pg'
import { afterAll, beforeAll, expect, inject } from 'vitest'
import { z } from 'zod'

export const tables = readFileSync(join(import.meta.dirname, 'tables.sql'), 'utf8')

const handlers = new Map()
const job = {
  input: z.object({ handler: z.string(), key: z.string() }),
  key: ({ key }) => key,
  maxAttempts: 1,
  run: ({ handler }, context) => handlers.get(handler)(context),
}

/** Each of these runs whatever function a test gives it. */
export const mutations = {
  plain: mutation({ ...job, refusals: { no_overdraft: 'overdrawn' } }),
  serializable: mutation({ ...job, isolation: 'serializable' }),
  grouped: mutation({ ...job, groupCommit: true }),
  brief: mutation({ ...job, timeoutMs: 500 }),
  effect: effect(job),
}

export function inputFor(run, key: string = randomUUID()) {
  const handler = randomUUID()
  handlers.set(handler, run)
  return { handler, key }
}

/** Its database does not exist, so a query succeeds only if it is pointed at the test app's. */
export function newPool(config: pg.PoolConfig = {}): pg.Pool {
  const url = new URL('no_such_database', inject('postgresUrl'))
  return joinJobs(new pg.Pool({ connectionString: url.href, ...config }))
}

export function startApp(more = {}, routes?): Promise<TestApp> {
  const app = defineApp({ ...more, mutations: { ...mutations, ...Object(more).mutations } })
  return startTestApp({ app, routes, postgres: inject('postgresUrl'), redis: testRedisUrl() })
}

/** One test app for the tests of a file or a `describe`. */
export function shareRig(more = {}, routes?) {
  const rig = {
    app: undefined as unknown as TestApp,
    pool: newPool(),
    /** Runs a function as a job, and returns the job with its `failure`. */
    async run(run, name = 'plain', key?: string) {
      const ended = await rig.app.call(name, inputFor(run, key))
      if (ended.status !== 'failed') return ended
      return (await rig.app.jobs()).find(({ id }) => id === ended.id)
    },
    async wallet(balance = 100): Promise<string> {
      const id = randomUUID()
      await rig.pool.query('insert into wallets values ($1, $2)', [id, balance])
      return id
    },
    async balanceOf(id: string): Promise<number | undefined> {
      const { rows } = await rig.pool.query('select balance from wallets where id = $1', [id])
      return rows[0]?.balance
    },
  }
  beforeAll(async () => {
    rig.app = await startApp(more, routes)
    await rig.pool.query(tables)
  })
  afterAll(() => rig.app?.close())
  return rig
}

export function deferred<Value = void>() {
  let resolve!: (value: Value) => void
  const promise = new Promise<Value>((given) => {
    resolve = given
  })
  return { promise, resolve }
}

export const failedWith = (text: string | RegExp) => ({
  status: 'failed',
  failure: expect.stringMatching(text),
})
