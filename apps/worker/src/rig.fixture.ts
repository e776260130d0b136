import { connect, defineApp, mutation } from '@inturn/core'
import { freshNamespace, migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { pino } from 'pino'
import postgres from 'postgres'
import { onTestFinished } from 'vitest'
import { z } from 'zod'
import { startWorker } from './start-worker.ts'

/** Defines a mutation that runs the given handler on `input.key`, which is one key or several. */
export function on(run, options = {}) {
  return mutation({
    input: z.looseObject({ key: z.union([z.string(), z.array(z.string())]) }),
    key: ({ key }) => key,
    backoffMs: 1,
    run,
    ...options,
  })
}

export function write(tx, text) {
  return tx.execute(sql`insert into notes (text) values (${text})`)
}

export function latch() {
  let open: (value?: unknown) => void = () => {}
  const opened = new Promise((resolve) => {
    open = resolve
  })
  return { open, opened }
}

/**
 * Sets up an app and a client on a new database. Workers start on demand, so a backlog can form.
 */
export async function rig(mutations, appOptions = {}) {
  const logs = []
  const app = defineApp({ mutations, ...appOptions })
  const options = {
    app,
    database: await migratedDatabase(),
    redis: testRedisUrl(),
    namespace: freshNamespace(),
    logger: pino({}, { write: (line) => logs.push(JSON.parse(line)) }),
  }
  const db = postgres(options.database, { onnotice() {} })
  await db`create table notes (
    n serial, text text constraint one_note unique, xact xid8 default pg_current_xact_id())`
  const inturn = connect(options)
  onTestFinished(async () => {
    await inturn.close()
    await db.end({ timeout: 0 })
  })
  return {
    options,
    inturn,
    db,
    logs,
    async work(overrides = {}) {
      const worker = await startWorker({ ...options, drainMs: 0, ...overrides })
      onTestFinished(() => worker.close())
      return worker
    },
    /** Submits the jobs in order, and returns a function that waits for all their outcomes. */
    async queue(...jobs) {
      const tickets = []
      for (const [name, input] of jobs) tickets.push(await inturn.submit(name, input))
      return () => Promise.all(tickets.map((ticket) => ticket.outcome()))
    },
    notes: async () => (await db`select text from notes order by n`).map(({ text }) => text),
    commits: async () => (await db`select distinct xact::text from notes`).length,
  }
}
