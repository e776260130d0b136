import { isDeepStrictEqual } from 'node:util'
import type { Heard, History, Operation, Watcher } from '../history.ts'
import { eventsOn } from './model.ts'
import { byLabel, outcomeOf } from './told.ts'
import { type Report, show } from './violation.ts'

type Due = Omit<Heard, 'id'>

/** The entries say which jobs changed an account, and in which order. Its events must say the same. */
export function auditEvents({ operations, entries, watchers }: History, report: Report): void {
  const jobs = byLabel(operations)
  for (const watcher of watchers) {
    const due = entries
      .filter(({ account }) => account === watcher.account)
      .flatMap((entry) => {
        const job = jobs.get(entry.label)
        return job ? eventsOn(entry, job) : []
      })
    auditWatcher(watcher, due, jobs, report)
  }
}

function auditWatcher(
  { name, heard }: Watcher,
  due: Due[],
  jobs: Map<string, Operation>,
  report: Report,
): void {
  const places = new Map(due.map((event, place) => [titleOf(event), place]))
  const seen = new Set<number>()
  let previous = { id: 0, place: -1 }
  for (const { id, ...event } of heard) {
    const title = titleOf(event)
    const place = places.get(title)
    if (id !== previous.id + 1) report('misnumbered event', name, `${id} followed ${previous.id}`)
    previous = { ...previous, id }

    if (isUndone(event, jobs)) report('undone event', name, `it got ${show(event)}`)
    else if (place === undefined || !isDeepStrictEqual(event, due[place])) {
      report('wrong event', name, `no entry accounts for ${show(event)}`)
    } else if (seen.has(place)) report('doubled event', name, `it got ${title} again`)
    else {
      if (place < previous.place) {
        report('reordered event', name, `it got ${title} after ${titleOf(due[previous.place])}`)
      }
      seen.add(place)
      previous = { id, place }
    }
  }

  const lost = due.filter((_, place) => !seen.has(place))
  if (lost.length > 0) {
    report('lost event', name, `it missed ${lost.length}, from ${titleOf(lost[0])} on`)
  }
}

/** Of a job that was refused or failed, or of an attempt that threw before the one that committed. */
function isUndone({ data }: Due, jobs: Map<string, Operation>): boolean {
  const job = jobs.get(data.label)
  const outcome = job && outcomeOf(job)
  if (!outcome) return false
  return outcome.status !== 'committed' || data.attempt < outcome.attempts
}

function titleOf({ type, data }: Due): string {
  return `"${type}" of ${data.label}`
}
