import { eq } from 'drizzle-orm'
import { mutation } from 'inturn'
import { z } from 'zod'
import { ticks } from './tables.ts'

/**
 * Every schedule runs this mutation. It fails, after its write, if it was due in every third second.
 * With `commits`, it removes its own schedule once that many ticks have committed.
 */
export const tick = mutation({
  input: z.object({ schedule: z.string(), commits: z.int().optional() }),
  key: ({ schedule }) => `schedule:${schedule}`,
  maxAttempts: 2,
  backoffMs: 10,
  async run({ schedule, commits }, { tx, job, unschedule }) {
    const dueAt = job.dueAt.getTime()
    await tx.insert(ticks).values({ schedule, dueAt })
    if (commits && (await tx.$count(ticks, eq(ticks.schedule, schedule))) >= commits) {
      unschedule(schedule)
    }
    if (Math.floor(dueAt / 1_000) % 3 === 0) throw new Error('As scripted.')
  },
})

export const schedules = {
  static: { mutation: 'tick', input: { schedule: 'static' }, cron: '*/2 * * * * *' },
}
