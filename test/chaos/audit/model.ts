// What each job should do, written apart from the app so that the two can disagree.
import type { Account, Entry, Heard, Input, Operation } from '../history.ts'

const maxAttempts = 3

/** The balances afterwards, or nothing for a refusal. */
type Rule = (balances: number[], input: Input) => number[] | undefined

const deposit: Rule = ([own], { cents }) => [own + cents]
const withdraw: Rule = ([own], { cents }) => (own >= cents ? [own - cents] : undefined)
const transfer: Rule = ([from, to], { cents }) =>
  from >= cents ? [from - cents, to + cents] : undefined

const rules: Record<string, Rule> = {
  deposit,
  withdraw,
  transfer,
  credit: deposit,
  debit: withdraw,
  pay: transfer,
}

/** The job's accounts after it, or nothing if it is refused. */
export function applyAlone({ mutation, input }: Operation, before: Account[]) {
  const balances = before.map(({ cents }) => cents)
  return rules[mutation](balances, input)?.map(
    (cents, index): Account => ({ ...before[index], cents, version: before[index].version + 1 }),
  )
}

/** What the job that wrote this entry emits on its account. */
export function eventsOn({ account, cents, version }: Entry, { input }: Operation) {
  const run = { label: input.label, attempt: scriptedEnd(input).attempts }
  const events: Omit<Heard, 'id'>[] = [{ type: 'moved', data: { ...run, cents, version } }]
  return account === input.accounts[0] ? [{ type: 'began', data: run }, ...events] : events
}

/** Faults cost nothing, so the script alone decides both. */
export function scriptedEnd({ throws }: Input): { fails: boolean; attempts: number } {
  return { fails: throws >= maxAttempts, attempts: Math.min(throws + 1, maxAttempts) }
}
