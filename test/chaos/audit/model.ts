// What each job should do, written apart from the app so that the two can disagree.
import type { Account, Input, Operation } from '../history.ts'

const maxAttempts = 3

/** The balances afterwards, or nothing for a refusal. */
type Rule = (balances: number[], input: Input) => number[] | undefined

const rules: Record<string, Rule> = {
  deposit: ([own], { cents }) => [own + cents],
  withdraw: ([own], { cents }) => (own >= cents ? [own - cents] : undefined),
  transfer: ([from, to], { cents }) => (from >= cents ? [from - cents, to + cents] : undefined),
}

/** The job's accounts after it, or nothing if it is refused. */
export function applyAlone({ mutation, input }: Operation, before: Account[]) {
  const balances = before.map(({ cents }) => cents)
  return rules[mutation](balances, input)?.map(
    (cents, index): Account => ({ ...before[index], cents, version: before[index].version + 1 }),
  )
}

/** Faults cost nothing, so the script alone decides both. */
export function scriptedEnd({ throws }: Input): { fails: boolean; attempts: number } {
  return { fails: throws >= maxAttempts, attempts: Math.min(throws + 1, maxAttempts) }
}
