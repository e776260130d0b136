import type { Operation } from '../history.ts'
import type { Placing } from './replay.ts'
import type { Report } from './violation.ts'

/** On every account, a job that was accepted before another was first sent must come first. */
export function auditOrder(placings: Placing[], report: Report): void {
  const lastSent = new Map<string, { label: string; sentAt: number }>()
  // Refusals that saw one version share a place. By time of sending they cannot accuse each other.
  const inOrder = placings
    .map((placing) => ({ ...placing, ...timesOf(placing.operation) }))
    .sort((one, other) => one.place - other.place || one.sentAt - other.sentAt)

  for (const { operation, account, sentAt, acceptedAt } of inOrder) {
    const { label } = operation.input
    const ahead = lastSent.get(account)
    if (ahead && acceptedAt < ahead.sentAt) {
      report('reordered', label, `${ahead.label} was sent after it, and passed it on ${account}`)
    }
    if (!ahead || sentAt > ahead.sentAt) lastSent.set(account, { label, sentAt })
  }
}

/** The job joined its lines somewhere between these two. */
function timesOf({ requests }: Operation) {
  return {
    sentAt: Math.min(...requests.map(({ beganAt }) => beganAt)),
    acceptedAt: Math.min(...requests.filter(({ job }) => job).map(({ endedAt }) => endedAt)),
  }
}
