import { connect, defineApp, mutation } from '@inturn/core'
import { freshNamespace, migratedDatabase, testRedisUrl } from '@inturn/test-support/stores'
import { sql } from 'drizzle-orm'
import { pino } from 'pino'
import postgres from 'postgres'
import { onTestFinished } from 'vitest'
import { z } from 'zod'
import { startWorker } from './start-worker.ts'

/** A mutation on `input.key` (one or several) that runs the given handler. */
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

/** An app on a new database, with a client. Workers start on demand, so that a backlog can form. */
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
    /** Submits one after another, and gives a function that waits for all the outcomes. */
    async queue(...jobs) {
      const tickets = []
      for (const [name, input] of jobs) tickets.push(await inturn.submit(name, input))
      return () => Promise.all(tickets.map((ticket) => ticket.outcome()))
    },
    notes: async () => (await db`select text from notes order by n`).map(({ text }) => text),
    commits: async () => (await db`select distinct xact::text from notes`).length,
  }
}
