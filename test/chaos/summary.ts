import { tally } from '@inturn/test-support/crowd'
import { outcomeOf } from './audit/told.ts'
import { countCases } from './cases.ts'
import type { Struck } from './faults/inflict.ts'
import type { History } from './history.ts'
import { mutations } from './workload.ts'

/** Far below what two busy cores manage. */
const minJobsPerMinute = 200

export type Summary = ReturnType<typeof summarize>

export function summarize(history: History, struck: Struck[], kinds: string[], overtaken = 0) {
  const { operations, watchers } = history
  const requests = operations.flatMap((operation) => operation.requests)
  const outcomes = operations.flatMap((operation) => outcomeOf(operation) ?? [])
  const hits = struck.filter(({ hit }) => hit)
  const countHits = (kind: string, mixed: boolean) =>
    hits.filter((fault) => fault.kind === kind && fault.mixed === mixed).length
  return {
    jobs: outcomes.length,
    cases: countCases(history, overtaken),
    outcomes: tally(outcomes),
    committedMutations: new Set(
      operations.filter((job) => outcomeOf(job)?.status === 'committed').map((job) => job.mutation),
    ),
    retried: outcomes.filter(({ attempts }) => attempts > 1).length,
    repeats: requests.filter(({ replayed }) => replayed).length,
    conflicts: requests.filter(({ status }) => status === 422).length,
    unanswered: requests.filter(({ status }) => status === undefined).length,
    unavailable: requests.filter(({ status }) => status === 503).length,
    watchers: watchers.length,
    heard: watchers.reduce((sum, { heard }) => sum + heard.length, 0),
    reconnects: watchers.reduce((sum, { connections }) => sum + Math.max(connections - 1, 0), 0),
    faults: hits.length,
    faultsByKind: kinds.map((kind) => ({
      kind,
      alone: countHits(kind, false),
      mixed: countHits(kind, true),
    })),
  }
}

/** Why a clean audit of this run would prove too little. */
export function findGaps(summary: Summary, minutes: number): string[] {
  const { jobs, outcomes, committedMutations, repeats, heard, reconnects, faultsByKind } = summary
  const minJobs = Math.ceil(minJobsPerMinute * minutes)
  const endings = ['committed', 'rejected insufficient_funds', 'failed handler_error']
  return [
    jobs < minJobs && `only ${jobs} jobs were sent, of at least ${minJobs}`,
    repeats === 0 && 'no repeat was answered',
    heard === 0 && 'no watcher got an event',
    reconnects === 0 && 'no watcher reconnected',
    ...endings.map((ending) => !outcomes[ending] && `no job ended ${ending}`),
    ...mutations.map((name) => !committedMutations.has(name) && `no ${name} committed`),
    ...summary.cases.map(({ name, count, isRare }) => !count && !isRare && `none of: ${name}`),
    ...faultsByKind.map(({ kind, alone }) => alone === 0 && `${kind} never happened alone`),
  ].filter((gap) => gap !== false)
}

export function formatSummary(summary: Summary): string {
  const row = (name: string, ...cells: (string | number)[]) =>
    name.padEnd(48) + cells.map((cell) => String(cell).padStart(8)).join('')
  return [
    row('Jobs', summary.jobs),
    ...Object.entries(summary.outcomes)
      .sort()
      .map(([ending, count]) => row(`  ${ending}`, count)),
    row('Jobs with several attempts', summary.retried),
    ...summary.cases.map(({ name, count }) => row(name, count)),
    row('Repeats answered as such', summary.repeats),
    row('Conflicting repeats refused', summary.conflicts),
    row('Requests unanswered', summary.unanswered),
    row('Requests answered 503', summary.unavailable),
    row('Watchers', summary.watchers),
    row('  events received', summary.heard),
    row('  tries to reconnect', summary.reconnects),
    row(`Faults: ${summary.faults}`, 'alone', 'mixed'),
    ...summary.faultsByKind.map(({ kind, alone, mixed }) => row(`  ${kind}`, alone, mixed)),
  ].join('\n')
}
