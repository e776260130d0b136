import { randomUUID } from 'node:crypto'
import { existsSync, writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { blockEventLoop } from '@inturn/test-support/block-event-loop'
import { sql } from 'drizzle-orm'
import { defineApp, type HandlerContext, mutation, reject } from 'inturn'
import { z } from 'zod'
import { writes } from './tables.ts'

const oddValues = {
  circular() {
    const value: Record<string, unknown> = {}
    value.self = value
    return value
  },
  huge: () => 'x'.repeat(300 * 1024),
  infinity: () => Number.POSITIVE_INFINITY,
  loneSurrogate: () => '\ud800',
  nul: () => 'a\0b',
}
const oddValue = z.enum(Object.keys(oddValues) as (keyof typeof oddValues)[])

const step = z.discriminatedUnion('do', [
  z.object({ do: z.literal('write') }),
  z.object({ do: z.literal('sleep'), ms: z.int() }),
  z.object({ do: z.literal('blockEventLoop'), ms: z.int() }),
  z.object({ do: z.literal('sql'), text: z.string() }),
  // A gate is a file, so that it works while either store is down.
  z.object({ do: z.literal('waitAt'), gate: z.string() }),
  // On the first `times` attempts, or on all.
  z.object({ do: z.literal('throw'), times: z.int().optional(), value: oddValue.optional() }),
  z.object({ do: z.literal('reject'), value: oddValue.optional() }),
  z.object({ do: z.literal('return'), value: oddValue }),
  z.object({ do: z.literal('exit') }),
])

const script = z.object({
  keys: z.array(z.string()),
  label: z.string().default(''),
  steps: z.array(step).default([{ do: 'write' }]),
})

export type Step = z.input<typeof step>

/** Follows the steps. It never heeds `signal`, like the handlers that inturn must guard against. */
async function run(input: z.output<typeof script>, { tx, job, signal }: HandlerContext) {
  const { keys, label } = input
  const runId = randomUUID()
  // Logged, not stored: the record of a run must outlive its transaction, and its process.
  const log = (msg: string, fields?: object) =>
    writeLine({ msg, jobId: job.id, runId, label, attempt: job.attempt, ...fields })
  const onAbort = () => log('run aborted')

  log('run started')
  signal.addEventListener('abort', onAbort)
  try {
    for (const step of input.steps) {
      switch (step.do) {
        case 'write': {
          const [{ xid }] = await tx
            .insert(writes)
            .values(keys.map((key) => ({ key, label, jobId: job.id, runId })))
            .returning({ xid: sql<string>`pg_current_xact_id()::text` })
          log('run wrote', { xid })
          break
        }
        case 'sleep':
          await sleep(step.ms)
          break
        case 'blockEventLoop':
          blockEventLoop(step.ms)
          break
        case 'sql':
          await tx.execute(sql.raw(step.text))
          break
        case 'waitAt':
          log('run waiting')
          while (!existsSync(step.gate)) await sleep(10)
          break
        case 'throw':
          if (job.attempt > (step.times ?? job.attempt)) break
          throw step.value ? new Error(String(oddValues[step.value]())) : new Error('As scripted.')
        case 'reject':
          return reject('as_scripted', step.value && oddValues[step.value]())
        case 'return':
          return oddValues[step.value]()
        case 'exit':
          process.exit(1)
      }
    }
    return { label, runId }
  } finally {
    signal.removeEventListener('abort', onAbort)
    log('run ended')
  }
}

/** Unbuffered, so that the line is out before the process exits or freezes. */
function writeLine(fields: object): void {
  for (;;) {
    try {
      writeSync(1, `${JSON.stringify(fields)}\n`)
      return
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') throw error
    }
  }
}

export const scripted = { input: script, key: ({ keys }: { keys: string[] }) => keys, run }

export default defineApp({
  mutations: {
    script: mutation({ ...scripted, maxAttempts: 3, backoffMs: 20 }),
    scriptWithLongBackoff: mutation({ ...scripted, backoffMs: 3_600_000 }),
  },
  migrations: './drizzle',
  authenticate: (headers) => ({ id: String(headers['x-user'] ?? 'guest') }),
})
