import type { SnapshotHolder } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import { amount, callout, duration } from './parts.ts'

const oldAfterSeconds = 60
/** This shows a snapshot whose age Postgres hides, even if this process has only just seen it. */
const oldAfterTransactions = 50_000

/** Names the oldest holder of a snapshot, if it is old enough to matter. */
export function oldSnapshot(holders: readonly SnapshotHolder[]): Content {
  const holder = holders.find(
    ({ seconds, transactions }) =>
      seconds >= oldAfterSeconds || transactions >= oldAfterTransactions,
  )
  if (!holder) return false
  const { seconds, mayBeOlder, transactions } = holder
  const [subject, remedy] = describe(holder)
  return callout(
    'warn',
    'An old snapshot is held',
    html`${subject} has held it for ${mayBeOlder && 'at least '}${duration(seconds * 1_000)},
      and ${amount(transactions)} transactions have begun since.
      Until it lets go, Postgres cannot remove dead rows, and the tables grow. ${remedy}`,
  )
}

function describe(holder: SnapshotHolder): [subject: Html, remedy: Html] {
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
