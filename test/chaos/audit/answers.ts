import { isDeepStrictEqual } from 'node:util'
import type { Operation, Request, Told } from '../history.ts'
import { scriptedEnd } from './model.ts'
import { type Report, show } from './violation.ts'

const properStatuses: Record<Request['purpose'], number[]> = {
  submit: [200, 202, 503],
  repeat: [200, 202, 503],
  conflict: [422, 503],
  read: [200, 503],
}

export function outcomeOf({ requests }: Operation): Told | undefined {
  return requests.find(isFinal)?.job
}

/** Checks that all that was said of a job agrees, with itself and with the job's script. */
export function auditAnswers(operation: Operation, report: Report): void {
  const { input, requests } = operation
  const { label } = input
  for (const { purpose, status, problem } of requests) {
    if (status === undefined || properStatuses[purpose].includes(status)) continue
    const kind = purpose === 'read' && status === 404 ? 'lost' : 'wrong answer'
    report(kind, label, `a ${purpose} was answered ${status} ${problem ?? ''}`)
  }

  const answered = requests.filter(({ job }) => job)
  const ids = new Set(answered.map(({ job }) => job?.id))
  if (ids.size > 1) report('doubled', label, `it has the ids ${[...ids]}`)
  const asNew = answered.filter(({ purpose, replayed }) => purpose !== 'read' && !replayed)
  if (asNew.length > 1) report('doubled', label, `it was accepted as new ${asNew.length} times`)

  const first = requests.find(isFinal)
  if (!first?.job) {
    if (answered.length > 0) report('lost', label, 'it was accepted and never ended')
    return
  }
  // A request that was already on its way may still bring the news that it is pending.
  const changed = answered
    .filter((request) => isFinal(request) || request.beganAt > first.endedAt)
    .find(({ job }) => !isDeepStrictEqual(job, first.job))
  if (changed) report('changed outcome', label, `${show(first.job)} became ${show(changed.job)}`)

  const { status, error, attempts } = first.job
  const script = scriptedEnd(input)
  const ending = error ? `${status} ${error.code}` : status
  const endings = script.fails
    ? ['failed handler_error']
    : ['committed', 'rejected insufficient_funds']
  if (!endings.includes(ending)) report('unscripted outcome', label, `it ended ${ending}`)
  if (attempts !== script.attempts) {
    report('wrong attempts', label, `it spent ${attempts}, and its script ${script.attempts}`)
  }
}

function isFinal({ job }: Request): boolean {
  return job !== undefined && job.status !== 'pending'
}
