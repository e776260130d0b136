import assert from 'node:assert'
import type { Sql } from 'postgres'
import { openingBalance } from './job.ts'
import type { Tally } from './tally.ts'

/** The table and the replies must be those of the same jobs run one after another. */
export async function auditOutcomes(sql: Sql, tally: Tally): Promise<void> {
  await auditBalances(sql, tally.changes)
  assert(tally.wronglyDecided === 0, `Audit: ${tally.wronglyDecided} jobs were decided wrongly.`)
  for (const [account, balances] of tally.reported) {
    // Every job that commits takes 1.
    const isSerial = balances
      .toSorted((a, b) => b - a)
      .every((balance, index) => balance === openingBalance - index - 1)
    assert(isSerial, `Audit: the balances reported for account ${account} repeat or skip.`)
  }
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

async function auditBalances(sql: Sql, changes: Tally['changes']): Promise<void> {
  assert(changes.size > 0, 'Audit: no job committed.')
  const rows = await sql<{ id: number; balance: number }[]>`select id, balance from accounts`
  for (const { id, balance } of rows) {
    const expected = openingBalance + (changes.get(id) ?? 0)
    assert(balance === expected, `Audit: account ${id} holds ${balance}, not ${expected}.`)
  }
}
