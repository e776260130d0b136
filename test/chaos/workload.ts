import { range } from '@inturn/test-support/crowd'
import { isEffect } from './audit/model.ts'
import type { Account, Input, Operation } from './history.ts'
import type { Random } from './random.ts'

const ids = range(24).map((index) => `a${index}`)
/** Half of all choices fall on these, so that their lines are seldom empty. */
const hotIds = ids.slice(0, 3)

/** Only a run with a short retention uses these, and so seldom that all their events are pruned. */
export const sleepyIds = ['z0', 'z1', 'z2']

export const openingAccounts: Account[] = [...ids, ...sleepyIds].map((id) => ({
  id,
  cents: 100,
  version: 0,
}))

/** Jobs on any account share these rows, and no key names them. */
export const counterIds = ['counter-0', 'counter-1']

/** A new kind needs a line here, a mutation in app/app.ts and a rule in audit/model.ts. */
const kinds = [
  // Of the plain mutations, only deposit and wire have `groupCommit: true`.
  { mutation: 'deposit', keys: 1, share: 3, counterPercent: 25 },
  // More is asked for than is paid in, so that balances stay low and order decides who is refused.
  { mutation: 'withdraw', keys: 1, share: 4, counterPercent: 25 },
  { mutation: 'transfer', keys: 2, share: 2, counterPercent: 25 },
  { mutation: 'wire', keys: 2, share: 1, counterPercent: 25 },
  // Deposits, withdrawals and transfers, as resources.
  { mutation: 'credit', keys: 1, share: 2 },
  { mutation: 'debit', keys: 1, share: 4 },
  { mutation: 'pay', keys: 2, share: 3 },
  // A deposit on a resource that loads the counters without a lock.
  { mutation: 'reward', keys: 1, share: 1, counterPercent: 100 },
  // Deposits whose input changes between the releases: plain, and as a resource.
  { mutation: 'bonus', keys: 1, share: 1 },
  { mutation: 'tip', keys: 1, share: 1 },
  // Effects. Like bonus, ping has a limit. Like wire and reward, it has an onEnd.
  { mutation: 'notify', keys: 1, share: 2 },
  { mutation: 'ping', keys: 0, share: 1 },
  // Transfers that pause their keys when they fail. Only the operator sends them.
  { mutation: 'settle', keys: 2, share: 0 },
  { mutation: 'remit', keys: 2, share: 0 },
]
const kindsByShare = kinds.flatMap((kind) => range(kind.share).map(() => kind))

export const mutations = kinds.filter(({ share }) => share > 0).map(({ mutation }) => mutation)

export interface Plan {
  operation: Operation
  /** Before it is sent. */
  thinkMs: number
  /** A twin races the first request. A late repeat and a conflict follow the outcome. */
  sequel?: 'twin' | 'late repeat' | 'conflict' | undefined
  /** Counted from its acceptance. */
  cancel?: { afterMs: number; purpose: 'cancel' | 'operator cancel' } | undefined
  /** Of the transaction in which it is submitted. */
  rollsBack?: boolean
}

export function planJob(label: string, random: Random): Plan {
  const operation = operationOf(drawJob(label, random.pick(kindsByShare), random, 15))
  const thinkMs = random.between(0, 80)
  if (random.percent(8)) operation.delayMs = random.between(20, 500)
  if (random.percent(8)) {
    operation.origin = 'transaction'
    return { operation, thinkMs, rollsBack: random.percent(40) }
  }
  // Spans of several sizes, so that either side wins some races on a machine of any speed.
  const drawSpan = () => random.between(1, random.pick([10, 100, 2_000]))
  const stopChance = isEffect(operation) ? 25 : 10
  if (random.percent(stopChance)) operation.expiresInMs = drawSpan()
  // Once it has failed, the operator mends and retries it.
  if (!operation.input.followUp && random.percent(3)) operation.input.broken = true
  const purpose = random.percent(75) ? 'cancel' : 'operator cancel'
  return {
    operation,
    thinkMs,
    sequel: random.percent(20)
      ? random.pick(['twin', 'twin', 'late repeat', 'conflict'] as const)
      : undefined,
    cancel: random.percent(stopChance) ? { afterMs: drawSpan(), purpose } : undefined,
  }
}

/** For a key that is paused. Some expire before it is resumed. */
export function planJobOn(account: string, label: string, random: Random): Plan {
  const job = drawJob(label, random.pick(kindsByShare.filter(({ keys }) => keys === 1)), random, 0)
  const operation = operationOf({ ...job, input: { ...job.input, accounts: [account] } })
  if (random.percent(25)) operation.expiresInMs = random.between(1, 50)
  return { operation, thinkMs: 0 }
}

/**
 * What a short run could lack by chance: more jobs than each limit allows, a refusal and a failure
 * that each have an `onEnd` and undo a schedule, and a schedule that outlasts a failed tick.
 */
export function planBurst(name: string, random: Random): Plan[] {
  const quietIds = random.shuffled(ids.slice(hotIds.length))
  let count = 0
  function plan(mutation: string, keys: number, script: Partial<Input>): Plan {
    const plain = pennyFor('', `${name}-${count++}`).input
    const input = { ...plain, accounts: quietIds.splice(0, keys), ...script }
    return { operation: operationOf({ mutation, input }), thinkMs: 0 }
  }
  return [
    ...range(3).map(() => plan('ping', 0, { cents: 60 })),
    ...range(3).map(() => plan('bonus', 1, { idleMs: 30 })),
    plan('wire', 2, { cents: 1_000_000, commits: 1 }),
    plan('reward', 1, { throws: 3, commits: 1 }),
    plan('credit', 1, { commits: 3 }),
  ]
}

export function pausingJob(label: string, random: Random): Operation {
  const kind = random.pick(kinds.filter(({ share }) => share === 0))
  const { mutation, input } = drawJob(label, kind, random, 0)
  return operationOf({ mutation, input: { ...input, throws: 0, broken: true } })
}

export function drawAccount(random: Random): string {
  return random.pick(random.percent(50) ? hotIds : ids)
}

/** In equal shares, since only a follow-up can be of a mutation's second version. */
const followUpKinds = kinds.filter(({ share }) => share > 0)

function drawJob(label: string, kind: (typeof kinds)[0], random: Random, followUpChance: number) {
  const accounts = new Set<string>()
  while (accounts.size < kind.keys) accounts.add(drawAccount(random))
  const input: Input = {
    label,
    accounts: [...accounts],
    cents: random.between(1, 100),
    throws: random.percent(8) ? random.between(1, 3) : 0,
    idleMs: random.percent(15) ? random.between(5, 40) : 0,
    queryMs: random.percent(15) ? random.between(5, 40) : 0,
  }
  if (random.percent(kind.counterPercent ?? 0)) input.counter = random.pick(counterIds)
  if (random.percent(1)) input.commits = random.between(1, 3)
  if (random.percent(isEffect(kind) ? 3 * followUpChance : followUpChance)) {
    input.followUp = {
      ...drawJob(`${label}f`, random.pick(followUpKinds), random, followUpChance - 5),
      delayMs: random.percent(20) ? random.between(20, 500) : undefined,
    }
  }
  return { mutation: kind.mutation, input }
}

export function operationOf(job: Pick<Operation, 'mutation' | 'input'> & Partial<Operation>) {
  return { origin: 'client', requests: [], records: [], ...job } satisfies Operation
}

/** Sure to commit. */
export function pennyFor(account: string, label: string): Operation {
  const script = { cents: 1, throws: 0, idleMs: 0, queryMs: 0 }
  return operationOf({ mutation: 'deposit', input: { label, accounts: [account], ...script } })
}

/** A watcher that has this job's events has had all that will ever come. */
export const lastLabelOn = (account: string): string => `last-${account}`
