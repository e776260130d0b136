import { sql } from 'drizzle-orm'
import { defineApp, mutation, reject } from 'inturn'
import { z } from 'zod'

/** Emits twice, and only then decides whether the job counts. */
const announce = mutation({
  input: z.object({
    key: z.string(),
    label: z.int(),
    end: z.enum(['commit', 'reject', 'throw', 'retry']),
  }),
  key: ({ key }) => key,
  events: { began: z.tuple([z.int(), z.int()]), ended: z.tuple([z.int(), z.int()]) },
  maxAttempts: 2,
  backoffMs: 1,
  async run({ label, end }, { tx, emit, job }) {
    emit('began', [label, job.attempt])
    await tx.execute(sql`select 1`)
    emit('ended', [label, job.attempt])
    if (end === 'reject') return reject('as_asked')
    if (end === 'throw' || (end === 'retry' && job.attempt === 1)) throw new Error('As asked.')
    return null
  },
})

export default defineApp({ mutations: { announce }, canWatch: () => true })
