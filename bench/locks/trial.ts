import assert from 'node:assert'
import { join } from 'node:path'
import { catalog } from '../contenders/catalog.ts'
import { onOneKey } from '../load/jobs.ts'
import { sharedNow } from '../processes/clock.ts'
import { executedCommands, profileCrew } from '../profile.ts'
import { quantile } from '../report/statistics.ts'
import type { LockRow } from '../rows.ts'
import { resetStores } from '../stores/reset.ts'
import { type Bench, type Cell, type Trial, warmUpOf } from '../trial.ts'
import { auditOutcomes } from '../work/audit.ts'
import { addToTally, emptyTally } from '../work/tally.ts'
import type { Grant } from './contend.ts'

/** The load goes on after the window, or its last waits would meet less competition. */
const followUpMs = 500

export async function runLockTrial(
  { stores, crews, windowMs, profileFolder }: Bench,
  row: LockRow,
  cell: Cell,
  round: number,
): Promise<Trial> {
  const crew = await crews.of(cell.contender, row.processes - 1)
  await resetStores(stores.sql, stores.redis)
  const saveProfiles =
    profileFolder && catalog[cell.contender].kind === 'inturn'
      ? await profileCrew(crew, join(profileFolder, `${cell.row}.${cell.contender}.${round}`))
      : undefined

  const executedBefore = await executedCommands(stores.redis)
  const openedAt = sharedNow() + warmUpOf(crew, 300)
  const closedAt = openedAt + windowMs
  const stopAt = closedAt + (row.clients > 1 ? followUpMs : 0)
  const clients = row.clients / row.processes
  const contest = { ...stores.urls, clients, commits: row.commits, stopAt }
  const shares = await Promise.all(
    [crew.client, ...crew.workers].map((member) => member.call('contend', contest)),
  )
  const executed = (await executedCommands(stores.redis)) - executedBefore
  await saveProfiles?.()

  const grants = shares.flatMap((share) => share.grants)
  auditExclusion(grants)
  if (row.commits) {
    const tally = emptyTally()
    for (const { outcome } of grants) if (outcome) addToTally(tally, onOneKey(), outcome)
    await auditOutcomes(stores.sql, tally)
  }

  const isInWindow = (at: number): boolean => at >= openedAt && at < closedAt
  // A client that starves through the whole window asks for nothing in it, and must still count.
  const counted = grants.filter(
    ({ askedAt, grantedAt }) =>
      isInWindow(askedAt) || (askedAt < openedAt && grantedAt >= closedAt),
  )
  const waitOf = ({ askedAt, grantedAt }: Grant): number => Math.min(grantedAt, stopAt) - askedAt
  const waitsMs = counted.map(waitOf)
  const p99Ms = quantile(waitsMs, 0.99)
  const cutShort = row.clients > 1 ? counted.filter(({ grantedAt }) => grantedAt > stopAt) : []
  return {
    ...cell,
    round,
    rate: grants.filter(({ grantedAt }) => isInWindow(grantedAt)).length / (windowMs / 1_000),
    p50Ms: quantile(waitsMs, 0.5),
    p99Ms,
    isLatencyLow: cutShort.some((grant) => waitOf(grant) <= p99Ms),
    workerMb: Number.NaN,
    connections: Number.NaN,
    perJob: undefined,
    locking: {
      longestWaitMs: quantile(waitsMs, 1),
      sentPerGrant: shares.reduce((sum, share) => sum + share.sentCommands, 0) / grants.length,
      executedPerGrant: executed / grants.length,
    },
  }
}

function auditExclusion(grants: Grant[]): void {
  assert(grants.length > 0, 'Audit: the lock was never granted.')
  const inOrder = grants.toSorted((a, b) => a.grantedAt - b.grantedAt)
  const early = inOrder.filter(({ grantedAt }, at) => grantedAt < (inOrder[at - 1]?.doneAt ?? 0))
  assert(early.length === 0, `Audit: the key was granted ${early.length} times while it was held.`)
}
