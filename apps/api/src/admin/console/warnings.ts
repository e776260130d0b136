// Warnings about the stores and the workers, for the top of a page.

import type { SystemStatus } from '@inturn/core'
import type { SnapshotHolder } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'
import { amount, callout, duration } from './parts.ts'

export function outageWarning({ workers }: Pick<SystemStatus, 'workers'>): Content {
  if (!workers) {
    return callout('bad', 'Redis is down', 'Jobs are still accepted, and start once it is back.')
  }
  const text = 'No worker is running with this Redis and namespace, so no job starts.'
  return workers.length === 0 && callout('bad', 'No workers', text)
}

/** A Postgres that has a `problem` does answer, so it is not called down. */
export function postgresWarning(problem?: string): Html {
  return problem
    ? callout('bad', 'Jobs cannot run', problem)
    : callout('bad', 'Postgres is down', 'No job is accepted or run until it is back.')
}

export function pausedMutationsWarning(names: readonly string[], links: Links): Content {
  if (names.length === 0) return false
  const heading =
    names.length === 1 ? 'A mutation is paused' : `${names.length} mutations are paused`
  const text = html`No job of <a href="${links.page('mutations')}">${names.join(', ')}</a> starts.`
  return callout('warn', heading, text)
}

const oldAfterSeconds = 60
/**
 * Postgres hides the age of some snapshots. Counting transactions reveals an old one even if this
 * process has only just seen it.
 */
const oldAfterTransactions = 50_000

/** Renders a warning that names the oldest holder of a snapshot, if it is old enough to matter. */
export function oldSnapshotWarning(holders: readonly SnapshotHolder[]): Content {
  const holder = holders.find(
    ({ seconds, transactions }) =>
      seconds >= oldAfterSeconds || transactions >= oldAfterTransactions,
  )
  if (!holder) return false
  const { seconds, mayBeOlder, transactions } = holder
  const [subject, remedy] = describeHolder(holder)
  return callout(
    'warn',
    'An old snapshot is held',
    html`${subject} has held it for ${mayBeOlder && 'at least '}${duration(seconds * 1_000)},
      and ${amount(transactions)} transactions have begun since.
      Until the snapshot is released, Postgres cannot remove dead rows, and the tables grow. ${remedy}`,
  )
}

function describeHolder(holder: SnapshotHolder): [subject: Html, remedy: Html] {
  const { kind, pid, name, user, database, state } = holder
  const details = Object.entries({ application: kind === 'backend' && name, user, database, state })
    .filter(([, value]) => value)
    .map(([label, value], index) => html`${index > 0 && ', '}${label} <code>${value}</code>`)
  switch (kind) {
    case 'backend':
      return [
        html`Backend ${pid} (${details})`,
        html`Let it finish if it is a backup. Otherwise end it with
          <code>select pg_terminate_backend(${pid})</code>.`,
      ]
    case 'prepared_transaction':
      return [
        html`The prepared transaction <code>${name}</code> (${details})`,
        html`End it with <code>commit prepared</code> or <code>rollback prepared</code>.`,
      ]
    case 'replication_slot':
      return [
        html`The replication slot <code>${name}</code>`,
        html`End the long query on its standby, or drop the slot if that standby is gone.`,
      ]
  }
}
