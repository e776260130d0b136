import type { History, Operation } from '../history.ts'
import { isEffect } from './model.ts'
import type { Placing } from './replay.ts'
import { acceptedAt, byLabel, committedRuns, isFinal, sentAt } from './told.ts'
import type { Report } from './violation.ts'

/** On every account, a job that had joined before another was first sent must come first. */
export function auditOrder(history: History, placings: Placing[], report: Report): void {
  const jobs = byLabel(history.operations)
  const accuse = (late: Operation, ahead: Operation, account: string) => {
    const detail = `${ahead.input.label} was sent after it, and passed it on ${account}`
    report('reordered', late.input.label, detail)
  }
  findPassed(placings, jobs, accuse)

  // An effect sees no version, so the clock places it among the jobs that committed.
  const byClock = [...committedRuns(history)].flatMap(([label, place]) => {
    const operation = jobs.get(label)
    return operation?.input.accounts.map((account) => ({ operation, account, place })) ?? []
  })
  findPassed(byClock, jobs, (late, ahead, account) => {
    if (isEffect(late) || isEffect(ahead)) accuse(late, ahead, account)
  })
}

function findPassed(
  placings: Placing[],
  jobs: Map<string, Operation>,
  accuse: (late: Operation, ahead: Operation, account: string) => void,
): void {
  const lastSent = new Map<string, { operation: Operation; earliest: number }>()
  // Refusals that saw one version share a place. By time of sending they cannot accuse each other.
  const inOrder = placings
    .map((placing) => ({ ...placing, ...joiningOf(placing.operation, jobs) }))
    .sort((one, other) => one.place - other.place || one.earliest - other.earliest)

  for (const { operation, account, earliest, latest } of inOrder) {
    const ahead = lastSent.get(account)
    if (ahead && latest < ahead.earliest) accuse(operation, ahead.operation, account)
    if (!ahead || earliest > ahead.earliest) lastSent.set(account, { operation, earliest })
  }
}

/** The job joined its lines somewhere between these two. A follow-up does as its parent commits. */
function joiningOf(operation: Operation, jobs: Map<string, Operation>) {
  const { delayMs, parent = '' } = operation
  if (delayMs) return { earliest: sentAt(operation) + delayMs, latest: Infinity }
  const parentEndedBy = jobs.get(parent)?.requests.find(isFinal)?.endedAt
  return { earliest: sentAt(operation), latest: parentEndedBy ?? acceptedAt(operation) }
}
