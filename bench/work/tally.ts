import { type Job, type Outcome, openingBalance } from './job.ts'

/** What the clients were told, for the audit. */
export interface Tally {
  /** By account: how much its balance should have changed. */
  changes: Map<number, number>
  /** By account: the balances that committed jobs reported. */
  reported: Map<number, number[]>
  accepted: number
  wronglyDecided: number
}

export function emptyTally(): Tally {
  return { changes: new Map(), reported: new Map(), accepted: 0, wronglyDecided: 0 }
}

export function addToTally(tally: Tally, job: Job, outcome: Outcome): void {
  if (outcome.status === 'dropped') return
  tally.accepted++
  if (outcome.status === 'accepted') return
  // No trial is long enough to empty an account, so the amount alone decides.
  if ((outcome.status === 'refused') !== job.amount > openingBalance) tally.wronglyDecided++
  if (outcome.status === 'refused') return

  const { changes, reported } = tally
  changes.set(job.account, (changes.get(job.account) ?? 0) - job.amount)
  if (job.to !== undefined) changes.set(job.to, (changes.get(job.to) ?? 0) + job.amount)
  const balances = reported.get(job.account)
  if (balances) balances.push(outcome.balance)
  else reported.set(job.account, [outcome.balance])
}
