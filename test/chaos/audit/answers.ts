import { isDeepStrictEqual } from 'node:util'
import type { Operation, Request } from '../history.ts'
import { scriptedEnd } from './model.ts'
import { acceptedAt, isFinal, isInDoubt, outcomeOf, sentAt } from './told.ts'
import { type Report, show } from './violation.ts'

const properStatuses: Record<Request['purpose'], number[]> = {
  submit: [200, 202, 429, 503],
  repeat: [200, 202, 429, 503],
  conflict: [422, 503],
  read: [200, 503],
  transaction: [202, 409, 429, 503],
  retry: [200, 202, 503],
  cancel: [200, 409, 503],
  'operator cancel': [200, 409, 503],
}

const isCancel = ({ purpose }: Request) => purpose.endsWith('cancel')

/** Checks that all that was said of a job agrees, with itself and with the job's script. */
export function auditAnswers(operation: Operation, report: Report, retentionMs = Infinity): void {
  auditStatuses(operation, report, retentionMs)
  auditAgreement(operation, report)
  auditCancels(operation, report)
  auditEnding(operation, report)
}

function auditStatuses(operation: Operation, report: Report, retentionMs: number): void {
  const { input, requests, records } = operation
  const wasPruned = records.some(({ keptMs }) => keptMs !== undefined)
  for (const { purpose, status, problem, beganAt, endedAt } of requests) {
    if (status === 429 && beganAt > acceptedAt(operation)) {
      report('wrong answer', input.label, 'a repeat was answered 429')
    }
    if (status === undefined || properStatuses[purpose].includes(status)) continue
    // A retry names the failed job, which is older than this one.
    const mayBeGone =
      purpose === 'retry'
        ? retentionMs < Infinity
        : wasPruned && endedAt > sentAt(operation) + retentionMs
    if (status === 404 && mayBeGone) continue
    const kind = purpose === 'read' && status === 404 ? 'lost' : 'wrong answer'
    report(kind, input.label, `a ${purpose} was answered ${status} ${problem ?? ''}`)
  }
}

function auditAgreement({ input: { label }, requests, records }: Operation, report: Report): void {
  const answered = requests.filter(({ job }) => job)
  const ids = new Set([...answered.map(({ job }) => job?.id), ...records.map(({ id }) => id)])
  if (ids.size > 1) report('doubled', label, `it has the ids ${[...ids]}`)
  const asNew = answered.filter((it) => it.purpose !== 'read' && !isCancel(it) && !it.replayed)
  if (asNew.length > 1) report('doubled', label, `it was accepted as new ${asNew.length} times`)

  const first = requests.find(isFinal)
  if (!first?.job) return
  // A request that was already on its way may still bring the news that it is pending.
  const changed = answered
    .filter((request) => isFinal(request) || request.beganAt > first.endedAt)
    .find(({ job }) => !isDeepStrictEqual(job, first.job))
  if (changed) report('changed outcome', label, `${show(first.job)} became ${show(changed.job)}`)

  const [told, recorded] = [first.job, records[0] ?? first.job].map(
    ({ status, attempts, result, error }) => ({ status, attempts, result, error }),
  )
  if (!isDeepStrictEqual(told, recorded)) {
    report('changed outcome', label, `${show(told)} is recorded as ${show(recorded)}`)
  }
}

function auditCancels(operation: Operation, report: Report): void {
  const cancels = operation.requests.filter(isCancel)
  const status = outcomeOf(operation)?.status
  const won = cancels.some((cancel) => cancel.status === 200)
  if (won ? status !== 'cancelled' : status === 'cancelled' && !cancels.some(isInDoubt)) {
    const answers = show(cancels.map((cancel) => cancel.status))
    report('wrong cancel', operation.input.label, `it ended ${status}, and cancels got ${answers}`)
  }
}

function auditEnding(operation: Operation, report: Report): void {
  const { label } = operation.input
  const outcome = outcomeOf(operation)
  if (!outcome) return
  const { status, error, attempts } = outcome
  const script = scriptedEnd(operation)
  const ending = error ? `${status} ${error.code}` : status
  const endings = [
    ...(script.fails ? ['failed handler_error'] : ['committed', 'rejected insufficient_funds']),
    ...(operation.expiresInMs ? ['expired'] : []),
    'cancelled',
  ]
  if (!endings.includes(ending)) report('unscripted outcome', label, `it ended ${ending}`)
  const due = status === 'expired' ? 0 : script.attempts
  if (status === 'cancelled' ? attempts > due : attempts !== due) {
    report('wrong attempts', label, `it spent ${attempts}, and its script ${due}`)
  }
}
