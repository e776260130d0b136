import { once } from 'node:events'
import { defineApp, mutation } from '@inturn/core'
import { sql } from 'drizzle-orm'
import { z } from 'zod'

const input = z.object({ jar: z.string() })
const key = ({ jar }) => `jar:${jar}`

const fill = mutation({
  input,
  key,
  dedupeWindowMs: 60_000,
  async run({ jar }, { tx, emit, job }) {
    await tx.execute(sql`create table if not exists jars (id text)`)
    await tx.execute(sql`insert into jars values (${jar})`)
    emit('filled', { by: job.caller.id })
    return jar
  },
})

const stumble = mutation({
  input,
  key,
  maxAttempts: 3,
  backoffMs: 3_600_000,
  run(_input, { job }) {
    throw new Error(`Stumbled on attempt ${job.attempt}`)
  },
})

const hang = mutation({
  input,
  key,
  run: (_input, { signal }) => once(signal, 'abort').then(() => {}),
})

export const lid = { isStuck: true }

const open = mutation({
  input,
  key,
  maxAttempts: 1,
  onFailure: 'pause',
  run() {
    if (lid.isStuck) throw new Error('The lid is stuck')
  },
})

/** Submits itself as a follow-up, for ever. */
const tick = mutation({
  input: input.extend({ everyMs: z.int() }),
  key,
  run(input, { emit, submit }) {
    emit('ticked', null)
    submit(tick, input, { delayMs: input.everyMs })
  },
})

export default defineApp({ mutations: { fill, stumble, hang, open, tick } })
