export const accountCount = 10_000
export const merchant = accountCount
export const openingBalance = 1_000_000_000

export interface Job {
  account: number
  amount: number
  /** The account that receives the amount, if any. */
  to?: number | undefined
  /** Stands for slow work in the handler. */
  sleepMs?: number | undefined
}

export type Outcome =
  | { status: 'committed'; balance: number }
  | { status: 'refused' }
  /** Recorded, in a row where nothing applies jobs. */
  | { status: 'accepted' }
  /** Still waiting when the window closed, and never applied. */
  | { status: 'dropped' }

export const keyOf = (account: number): string => `account:${account}`

/** Set in each process when the window closes, so that a slow peer need not apply its backlog. */
export const backlog = { isDropped: false }
