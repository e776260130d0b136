// What each job should do, written apart from the app so that the two can disagree.
import type { Account, Entry, Heard, Input, LimitedRun, Operation } from '../history.ts'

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
  wire: transfer,
  credit: deposit,
  debit: withdraw,
  pay: transfer,
  reward: deposit,
  bonus: deposit,
  tip: deposit,
  settle: transfer,
  remit: transfer,
}

export const isEffect = ({ mutation }: Pick<Operation, 'mutation'>) =>
  mutation === 'notify' || mutation === 'ping'
export const isVersioned = ({ mutation }: Operation) => mutation === 'bonus' || mutation === 'tip'
const pausesOnFailure = ({ mutation }: Operation) => mutation === 'settle' || mutation === 'remit'
export const hasOnEnd = ({ mutation }: Operation) => ['wire', 'reward', 'ping'].includes(mutation)

interface Limit {
  concurrency: number
  rate?: { max: number; perMs: number }
  by?(run: LimitedRun): number
}

export const limits: Record<string, Limit> = {
  bonus: { concurrency: 1, rate: { max: 2, perMs: 250 } },
  ping: { concurrency: 2, by: ({ cents }) => cents % 2 },
}

/** The id of the schedule that the app declares. Handlers define all the others. */
export const staticSchedule = 'static'
export const tickEveryMs = (id: string) => (id === staticSchedule ? 2_000 : 1_000)
export const tickFails = (dueAt: number) => dueAt % 3_000 < 1_000

/** The job's accounts after it, or nothing if it is refused. */
export function applyAlone({ mutation, input }: Operation, before: Account[]) {
  const balances = before.map(({ cents }) => cents)
  return rules[mutation](balances, input)?.map(
    (cents, index): Account => ({ ...before[index], cents, version: before[index].version + 1 }),
  )
}

/** What the job that wrote this entry emits on its account. */
export function eventsOn({ account, cents, version }: Entry, operation: Operation) {
  const { input } = operation
  const run = { label: input.label, attempt: scriptedEnd(operation).attempts }
  const events: Omit<Heard, 'id'>[] = [{ type: 'moved', data: { ...run, cents, version } }]
  return account === input.accounts[0] ? [{ type: 'began', data: run }, ...events] : events
}

/** Faults cost nothing, so the script alone decides both. */
export function scriptedEnd(operation: Operation): { fails: boolean; attempts: number } {
  // It never fails, and a resume gives it back the one attempt that it has.
  if (pausesOnFailure(operation)) return { fails: false, attempts: 1 }
  const throws = operation.input.broken ? maxAttempts : operation.input.throws
  return { fails: throws >= maxAttempts, attempts: Math.min(throws + 1, maxAttempts) }
}
