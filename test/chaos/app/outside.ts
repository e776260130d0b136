// What a handler sees and does outside the database: a clock, and a folder that the run shares.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { LimitedRun } from '../history.ts'

const { CHAOS_OUTSIDE = '', CHAOS_CLOCK_ORIGIN, CHAOS_RELEASE } = process.env

/** Which of the app's two releases this process runs. */
export const release = Number(CHAOS_RELEASE ?? 1)

/** The clients' clock, which a skewed `Date` does not move. It also tells one run from another. */
export function now(): number {
  return Number(process.hrtime.bigint()) / 1e6 - Number(CHAOS_CLOCK_ORIGIN)
}

/** An effect's outside work. No kill or rollback undoes it. */
export function noteRun(run: { label: string; jobId: string; ranAt: number }): void {
  appendFileSync(join(CHAOS_OUTSIDE, 'runs.jsonl'), `${JSON.stringify(run)}\n`)
}

export function noteLimitedRun(run: LimitedRun): void {
  appendFileSync(join(CHAOS_OUTSIDE, 'limited-runs.jsonl'), `${JSON.stringify(run)}\n`)
}

/** The label under which a broken job goes on, once the operator has mended it. */
export function mendedAs(label: string): string | undefined {
  const file = join(CHAOS_OUTSIDE, `${label}.mended`)
  return existsSync(file) ? readFileSync(file, 'utf8') : undefined
}
