// Computes when ticks are due. All times are milliseconds since 1970.

import type { Recurrence } from '@inturn/db'
import { Cron } from 'croner'

/** Returns the first due time after `afterMs`, or null if the schedule never fires again. */
export function nextDue(recurrence: Recurrence, afterMs: number): number | null {
  if ('everyMs' in recurrence) return afterMs + recurrence.everyMs
  const parsed = parseCron(recurrence)
  // The ticks of one step usually share their expression and time, and croner takes 0.2 ms for each.
  if (parsed.afterMs !== afterMs) {
    parsed.nextMs = parsed.cron.nextRun(new Date(afterMs))?.getTime() ?? null
    parsed.afterMs = afterMs
  }
  return parsed.nextMs
}

/** Returns the last due time up to `nowMs`, given the due time `dueMs`, which has passed. */
export function latestDue(recurrence: Recurrence, dueMs: number, nowMs: number): number {
  if ('everyMs' in recurrence) return nowMs - ((nowMs - dueMs) % recurrence.everyMs)
  const passedAfter = (ms: number): number | undefined => {
    const next = nextDue(recurrence, ms)
    return next !== null && next <= nowMs ? next : undefined
  }
  if (passedAfter(dueMs) === undefined) return dueMs
  // This is a binary search, because a long outage can hold millions of due times.
  let [latest, noneAfter] = [dueMs, nowMs]
  while (latest < noneAfter) {
    const middle = Math.floor((latest + noneAfter) / 2)
    const found = passedAfter(middle)
    if (found === undefined) noneAfter = middle
    else latest = found
  }
  return latest
}

export function isSameRecurrence(a: Recurrence, b: Recurrence): boolean {
  return 'everyMs' in a
    ? 'everyMs' in b && a.everyMs === b.everyMs
    : 'cron' in b && a.cron === b.cron && a.timeZone === b.timeZone
}

interface ParsedCron {
  cron: Cron
  /** The last question that `nextDue` asked, and its answer. */
  afterMs?: number
  nextMs: number | null
}

const maxParsedCrons = 1_000
const parsedCrons = new Map<string, ParsedCron>()

function parseCron({ cron, timeZone }: { cron: string; timeZone: string }): ParsedCron {
  const name = `${timeZone} ${cron}`
  let parsed = parsedCrons.get(name)
  if (parsed) return parsed
  // With this rule, a list of times such as `30 1,13 * * *` also runs once when the clocks change.
  const options = { timezone: timeZone, fixedTimeRule: 'no-wildcard' } as const
  parsed = { cron: new Cron(cron, options), nextMs: null }
  if (parsedCrons.size >= maxParsedCrons) parsedCrons.clear()
  parsedCrons.set(name, parsed)
  return parsed
}
