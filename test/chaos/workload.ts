import { range } from '../support/crowd.ts'
import type { Account, Operation } from './history.ts'
import type { Random } from './random.ts'

const ids = range(24).map((index) => `a${index}`)
/** Half of all choices fall on these, so that their lines are seldom empty. */
const hotIds = ids.slice(0, 3)

export const openingAccounts: Account[] = ids.map((id) => ({ id, cents: 100, version: 0 }))

/** A new kind needs a line here, a mutation in app/app.ts and a rule in audit/model.ts. */
const kinds = [
  { mutation: 'deposit', keys: 1, share: 3 },
  // More is asked for than is paid in, so that balances stay low and order decides who is refused.
  { mutation: 'withdraw', keys: 1, share: 4 },
  { mutation: 'transfer', keys: 2, share: 3 },
  // The same three, as resources.
  { mutation: 'credit', keys: 1, share: 3 },
  { mutation: 'debit', keys: 1, share: 4 },
  { mutation: 'pay', keys: 2, share: 3 },
]
const kindsByShare = kinds.flatMap((kind) => range(kind.share).map(() => kind))

export const mutations = kinds.map(({ mutation }) => mutation)

export interface Plan {
  operation: Operation
  /** Before it is sent. */
  thinkMs: number
  /** A twin races the first request. A late repeat and a conflict follow the outcome. */
  sequel: 'twin' | 'late repeat' | 'conflict' | undefined
}

export function planJob(label: string, random: Random): Plan {
  const { mutation, keys } = random.pick(kindsByShare)
  const accounts = new Set<string>()
  while (accounts.size < keys) accounts.add(random.pick(random.percent(50) ? hotIds : ids))
  const input = {
    label,
    accounts: [...accounts],
    cents: random.between(1, 100),
    throws: random.percent(8) ? random.between(1, 3) : 0,
    idleMs: random.percent(15) ? random.between(5, 40) : 0,
    queryMs: random.percent(15) ? random.between(5, 40) : 0,
  }
  return {
    operation: { mutation, input, requests: [] },
    thinkMs: random.between(0, 80),
    sequel: random.percent(20)
      ? random.pick(['twin', 'twin', 'late repeat', 'conflict'] as const)
      : undefined,
  }
}

export const lastLabelOn = (account: string): string => `last-${account}`

/** Sure to commit. A watcher that has its events has had all that will ever come. */
export function lastJobOn(account: string): Operation {
  const script = { cents: 1, throws: 0, idleMs: 0, queryMs: 0 }
  const input = { label: lastLabelOn(account), accounts: [account], ...script }
  return { mutation: 'deposit', input, requests: [] }
}
