import { isDeepStrictEqual } from 'node:util'
import type { Account, Entry, History, Operation } from '../history.ts'
import { applyAlone, isEffect } from './model.ts'
import { outcomeOf } from './told.ts'
import { type Report, show } from './violation.ts'

/** An account's states by version, each with the position of the first entry of its job. */
type Timeline = { state: Account; since: number }[]

/** A job's place on an account: the version that it saw, and a half more if it wrote the next. */
export interface Placing {
  operation: Operation
  account: string
  place: number
}

/**
 * Runs the committed jobs one by one, in the order of their entries, and each refused job on the
 * states that it says it saw. A failed job leaves no trace, so it has no place.
 */
export function replay(history: History, report: Report): Placing[] {
  const timelines = new Map<string, Timeline>(
    history.opening.map((state) => [state.id, [{ state, since: 0 }]]),
  )
  const timelineOf = (id: string) => timelines.get(id) as Timeline
  const latest = (id: string) => timelineOf(id)[timelineOf(id).length - 1].state
  const placings: Placing[] = []

  for (const [operation, entries] of matchEntries(history, report)) {
    const { label, accounts } = operation.input
    const after = applyAlone(operation, accounts.map(latest))
    const written = entries.map(({ account, cents, version }) => ({ id: account, cents, version }))
    const result = outcomeOf(operation)?.result
    if (!isDeepStrictEqual(result, after)) {
      report('wrong result', label, `it gave ${show(result)}, a replay ${show(after ?? 'refuses')}`)
    }
    if (!isDeepStrictEqual(written, after)) {
      report('wrong state', label, `it wrote ${show(written)}, a replay ${show(after ?? [])}`)
    }
    // Going on from what was written keeps one fault from being reported for every later job.
    for (const state of written) {
      const count = timelineOf(state.id).push({ state, since: entries[0].position })
      placings.push({ operation, account: state.id, place: count - 1.5 })
    }
  }

  for (const operation of history.operations) {
    const outcome = outcomeOf(operation)
    if (outcome?.status !== 'rejected') continue
    const seen = outcome.error?.detail as Account[]
    if (isRightlyRefused(operation, seen, timelineOf)) {
      placings.push(...seen.map(({ id, version }) => ({ operation, account: id, place: version })))
    } else {
      report('wrong result', operation.input.label, `no replay refuses it on ${show(seen)}`)
    }
  }

  for (const { id } of history.opening) {
    const closing = history.closing.find((account) => account.id === id)
    if (isDeepStrictEqual(closing, latest(id))) continue
    report('wrong state', id, `it ends as ${show(closing)}, a replay as ${show(latest(id))}`)
  }
  return placings
}

/** Pairs jobs with their entries, by position. Only a committed job may have any: one an account. */
function matchEntries({ operations, entries }: History, report: Report): [Operation, Entry[]][] {
  const entriesByLabel = new Map<string, Entry[]>()
  for (const entry of entries) {
    entriesByLabel.set(entry.label, [...(entriesByLabel.get(entry.label) ?? []), entry])
  }

  const pairs: [Operation, Entry[]][] = []
  for (const operation of operations.filter((job) => !isEffect(job))) {
    const { label, accounts } = operation.input
    const own = entriesByLabel.get(label) ?? []
    entriesByLabel.delete(label)
    if (own.length > 0) pairs.push([operation, own])
    const status = outcomeOf(operation)?.status
    if (status !== 'committed') {
      if (status && own.length > 0) report('stray write', label, `it wrote, and ended ${status}`)
      continue
    }
    for (const id of accounts) {
      const count = own.filter(({ account }) => account === id).length
      if (count === 0) report('lost', label, `it committed, and left no entry on ${id}`)
      if (count > 1) report('doubled', label, `it left ${count} entries on ${id}`)
    }
  }
  for (const label of entriesByLabel.keys()) report('stray write', label, 'no client sent it')
  return pairs
    .filter(([operation]) => outcomeOf(operation))
    .sort(([, [one]], [, [other]]) => one.position - other.position)
}

function isRightlyRefused(
  operation: Operation,
  seen: Account[] | undefined,
  timelineOf: (id: string) => Timeline,
): boolean {
  const spans = operation.input.accounts.map((id, index) => {
    const version = seen?.[index]?.version ?? -1
    const until = timelineOf(id)[version + 1]?.since ?? Number.POSITIVE_INFINITY
    return { ...timelineOf(id)[version], until }
  })
  const states = spans.map(({ state }) => state)
  const heldAtOnce = spans.every(({ since }) => spans.every(({ until }) => since < until))
  return isDeepStrictEqual(seen, states) && heldAtOnce && !applyAlone(operation, states)
}
