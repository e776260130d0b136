import { setTimeout as sleep } from 'node:timers/promises'
import type { Sql } from 'postgres'
import type { Random } from './random.ts'
import { counterIds } from './workload.ts'

/** Jobs often meet this writer at this pace, and a job that runs again still finds a gap. */
const [minPauseMs, maxPauseMs] = [20, 300]

/**
 * Increments the shared counters without inturn, until the run finishes. One statement makes both
 * the increment and its record, so the two agree even if a fault hides whether it committed.
 */
export async function writeFromOutside(
  sql: Sql,
  random: Random,
  finishing: AbortSignal,
): Promise<void> {
  while (!finishing.aborted) {
    await sql`
      with raised as (
        update counters set count = count + 1 where id = ${random.pick(counterIds)} returning id)
      insert into increments (counter) select id from raised`.catch(() => {})
    await sleep(random.between(minPauseMs, maxPauseMs))
  }
}
