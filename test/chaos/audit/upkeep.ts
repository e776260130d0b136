// What an operator relies on: deploys, scrapes and pruning.
import type { History, Outage, Probe } from '../history.ts'
import { byLabel } from './told.ts'
import type { Report } from './violation.ts'

/** A lease time and 2 s, as for keys. */
const recoveryMs = 3_000

/** Input that was misread also gives a wrong result. This names the cause. */
export function auditVersions({ operations, entries }: History, report: Report): void {
  const jobs = byLabel(operations)
  for (const { label, release } of entries) {
    const version = jobs.get(label)?.records[0]?.version ?? 1
    if (version > release) report('misread', label, `release ${release} ran version ${version}`)
  }
}

/** A scrape needs only its process. A read of `/admin` needs Postgres too, and neither needs Redis. */
export function auditProbes({ probes, outages }: History, report: Report): void {
  for (const probe of probes) {
    const { member, path, status, problem } = probe
    const isOutage = status === undefined || status === 503
    if (status === 200 || (isOutage && outages.some((outage) => excuses(outage, probe)))) continue
    const detail = `${path} at ${Math.round(probe.beganAt)} ms got ${status ?? ''} ${problem}`
    report(isOutage ? 'unanswered' : 'wrong answer', member, detail)
  }
}

function excuses({ kind, victim, beganAt, endedAt }: Outage, probe: Probe): boolean {
  if (probe.endedAt < beganAt || probe.beganAt > endedAt + recoveryMs) return false
  if (kind.startsWith('redis')) return false
  if (probe.path === '/metrics') return victim === probe.member && /sig|event-loop/.test(kind)
  return victim === probe.member || victim === 'postgres'
}

/** A reused event number shows in what the watchers heard. */
export function auditPruning({ operations, pruning }: History, report: Report): void {
  const retentionMs = pruning?.retentionMs ?? Infinity
  for (const { input, records } of operations) {
    for (const { status, keptMs } of records) {
      if (keptMs === undefined || (status !== 'pending' && keptMs >= retentionMs)) continue
      report('pruned early', input.label, `it was pruned when ${status}, after ${keptMs} ms`)
    }
  }
  const keptMs = pruning?.events.leastKeptMs ?? Infinity
  if (keptMs < retentionMs) report('pruned early', 'events', `one was kept for ${keptMs} ms`)
  for (const { key, admitted } of pruning?.staleFences ?? []) {
    if (admitted) report('stale fence', key, 'it was let in once the row was pruned')
  }
}
