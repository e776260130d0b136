import type { History, Schedule, Tick } from '../history.ts'
import { staticSchedule, tickEveryMs, tickFails } from './model.ts'
import { outcomeOf } from './told.ts'
import { type Report, show } from './violation.ts'

/** A schedule exists if its job committed. Each of its ticks runs once, after the one before. */
export function auditSchedules(history: History, report: Report): void {
  const { operations, schedules, tickedUntil } = history
  const commitsById = new Map<string, number | undefined>([[staticSchedule, undefined]])
  for (const operation of operations) {
    const { label, commits } = operation.input
    if (commits && outcomeOf(operation)?.status === 'committed') commitsById.set(label, commits)
  }

  const byId = new Map(schedules.map((schedule) => [schedule.id, schedule]))
  for (const id of byId.keys()) {
    if (!commitsById.has(id)) report('stray schedule', id, 'no job that defines it committed')
  }
  for (const [id, commits] of commitsById) {
    const schedule = byId.get(id)
    if (!schedule?.ticks.length) {
      report('lost tick', id, 'it never ticked')
      continue
    }
    auditDueTimes(schedule, report)
    auditTickRuns(schedule, report)
    auditLastTick(schedule, commits, tickedUntil, report)
  }
}

function auditDueTimes({ id, definedAt = -Infinity, ticks }: Schedule, report: Report): void {
  const everyMs = tickEveryMs(id)
  const dueTimes = ticks.map(({ dueAt }) => dueAt).sort((one, other) => one - other)
  // The times in the history are rounded to a millisecond.
  if (dueTimes[0] > definedAt + everyMs + 1) {
    report('lost tick', id, `it was defined at ${definedAt}, and first due at ${dueTimes[0]}`)
  }
  for (const [index, dueAt] of dueTimes.slice(1).entries()) {
    const gapMs = dueAt - dueTimes[index]
    if (gapMs === everyMs) continue
    const detail = `the tick of ${dueAt} was due ${gapMs} ms after the one before`
    report(gapMs > everyMs ? 'lost tick' : 'doubled tick', id, detail)
  }
}

function auditTickRuns({ id, ticks, written }: Schedule, report: Report): void {
  for (const [index, { dueAt, recordedAt, status, attempts }] of ticks.entries()) {
    const title = `the tick of ${dueAt}`
    const previous: Tick | undefined = ticks[index - 1]
    if (previous && dueAt < previous.dueAt) {
      report('reordered tick', id, `${title} followed that of ${previous.dueAt}`)
    }
    if (previous && recordedAt < (previous.endedAt ?? Infinity)) {
      report('overlapping ticks', id, `${title} was recorded before the one before had ended`)
    }
    if (recordedAt < dueAt) report('too early', id, `${title} was recorded at ${recordedAt}`)

    const [dueStatus, dueAttempts] = tickFails(dueAt) ? ['failed', 2] : ['committed', 1]
    if (status === 'pending') report('lost tick', id, `${title} never ended`)
    else if (status !== dueStatus) report('unscripted outcome', id, `${title} ended ${status}`)
    else if (attempts !== dueAttempts) report('wrong attempts', id, `${title} spent ${attempts}`)
  }

  const committed = ticks.filter(({ status }) => status === 'committed').map(({ dueAt }) => dueAt)
  const at = [...committed, undefined].findIndex((dueAt, index) => dueAt !== written[index])
  if (at >= 0) {
    const detail = `write ${at} is from ${show(written[at])}, and not ${show(committed[at])}`
    report('wrong tick write', id, detail)
  }
}

/** A handler's schedule ends with its last commit, and the static one lasts as long as the faults. */
function auditLastTick(
  { id, ticks }: Schedule,
  commits: number | undefined,
  until: number,
  report: Report,
): void {
  if (commits === undefined) {
    const nextDueAt = Math.max(...ticks.map(({ dueAt }) => dueAt)) + tickEveryMs(id)
    if (nextDueAt <= until) report('lost tick', id, `it stopped before the tick of ${nextDueAt}`)
    return
  }
  const last = ticks.filter(({ status }) => status === 'committed')[commits - 1]
  if (!last) report('lost tick', id, `it stopped before ${commits} ticks had committed`)
  else if (last !== ticks.at(-1)) report('stray tick', id, 'it ticked after it was removed')
}
