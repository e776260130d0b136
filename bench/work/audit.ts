import assert from 'node:assert'
import type { Sql } from 'postgres'
import { type Balances, readBalances } from './accounts.ts'
import { openingBalance } from './job.ts'
import type { Tally } from './tally.ts'

/**
 * The table and the replies must be those of the same jobs run one after another. `before` is for a
 * table that was not reset.
 */
export async function auditOutcomes(sql: Sql, tally: Tally, before?: Balances): Promise<void> {
  await auditBalances(sql, tally.changes, before)
  assert(tally.wronglyDecided === 0, `Audit: ${tally.wronglyDecided} jobs were decided wrongly.`)
  for (const [account, balances] of tally.reported) {
    const opening = before?.get(account) ?? openingBalance
    // Every job that commits takes 1.
    const isSerial = balances
      .toSorted((a, b) => b - a)
      .every((balance, index) => balance === opening - index - 1)
    assert(isSerial, `Audit: the balances reported for account ${account} repeat or skip.`)
  }
}

/**
 * For jobs that nothing keeps apart. Each must have taken 1 from a balance that the account once had,
 * and the table must hold one of their results. Returns the share of updates that were lost.
 */
export async function auditLostUpdates(sql: Sql, tally: Tally): Promise<number> {
  assert(tally.reported.size > 0, 'Audit: no job committed.')
  assert(tally.wronglyDecided === 0, `Audit: ${tally.wronglyDecided} jobs were decided wrongly.`)
  let committed = 0
  let kept = 0
  for (const [account, balance] of await readBalances(sql)) {
    const reported = tally.reported.get(account) ?? []
    const written = new Set(reported)
    const isChained = reported.every((one) => one + 1 === openingBalance || written.has(one + 1))
    assert(isChained, `Audit: the balances reported for account ${account} skip.`)
    const isExplained = written.size > 0 ? written.has(balance) : balance === openingBalance
    assert(isExplained, `Audit: account ${account} holds ${balance}, which is no job's result.`)
    committed += reported.length
    kept += openingBalance - balance
  }
  return 1 - kept / committed
}

/** Where nobody waits for outcomes, the table is held against inturn's record of them. */
export async function auditRecord(sql: Sql, since: string): Promise<void> {
  const ended = await sql<{ account: number; jobs: number }[]>`
    select split_part(keys[1], ':', 2)::int as account, count(*)::int as jobs from inturn.jobs
    where status = 'committed' and finished_at >= ${since}::text::timestamptz group by 1`
  await auditBalances(sql, new Map(ended.map(({ account, jobs }) => [account, -jobs])))
}

export function auditAccepted(kept: number, { accepted }: Tally): void {
  assert(kept === accepted, `Audit: ${accepted} jobs were accepted, and ${kept} are kept.`)
}

async function auditBalances(
  sql: Sql,
  changes: Tally['changes'],
  before?: Balances,
): Promise<void> {
  assert(changes.size > 0, 'Audit: no job committed.')
  for (const [id, balance] of await readBalances(sql)) {
    const expected = (before?.get(id) ?? openingBalance) + (changes.get(id) ?? 0)
    assert(balance === expected, `Audit: account ${id} holds ${balance}, not ${expected}.`)
  }
}
