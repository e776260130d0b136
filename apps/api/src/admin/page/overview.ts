import type { KeyQuery, Operator, SystemStatus } from '@inturn/core'
import type { SnapshotHolder } from '@inturn/db'
import { isUnanswered } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import { jobTable } from './job-view.ts'
import type { View } from './layout.ts'
import type { Links } from './links.ts'
import {
  amount,
  badge,
  callout,
  duration,
  facts,
  keyLink,
  reasonLabels,
  table,
  when,
} from './parts.ts'

const headings = { longest: 'Longest lines', oldest: 'Oldest lines', paused: 'Paused keys' }
const linesInOverview = 8
const linesPerPage = 25

export async function overview(operator: Operator, links: Links): Promise<View> {
  const section = (by: keyof typeof headings): Promise<Html> =>
    // Ranking a very large backlog can time out, and that is when the operator most needs the rest
    // of the page.
    lines(operator, links, { by, limit: linesInOverview }).catch((error: unknown) => {
      if (!isUnanswered(error)) throw error
      return html`<h2>${headings[by]}</h2><p class="card faint">Loading this list took too long.</p>`
    })
  const [status, holders, paused, oldest, longest] = await Promise.all([
    operator.status(),
    operator.snapshotHolders(),
    section('paused'),
    section('oldest'),
    section('longest'),
  ])
  const body = html`
    <h1>Keys</h1>
    ${outageWarning(status)}
    ${oldSnapshotWarning(holders)}
    ${facts({
      'Jobs in line': amount(status.backlog),
      'Oldest joined': status.oldest?.oldest ? when(status.oldest.oldest.since) : '–',
      Delayed: amount(status.delayed),
      'Paused keys': amount(status.pausedKeys),
      Workers: status.workers?.length ?? 'Unknown',
    })}
    ${status.pausedKeys > 0 && paused}
    ${oldest}
    ${longest}
    <section aria-label="Recent failures">
      <h2>Recent failures</h2>
      ${jobTable(status.recentFailures, links, 'No failed jobs are stored.')}
    </section>`
  return { title: 'Keys', body }
}

export async function linesView(operator: Operator, links: Links, query: KeyQuery): Promise<View> {
  const body = await lines(operator, links, { ...query, limit: linesPerPage })
  return { title: headings[query.by ?? 'longest'], body }
}

function outageWarning({ workers }: SystemStatus): Content {
  if (!workers) {
    return callout('bad', 'Redis is down', 'Jobs are still accepted, and start once it is back.')
  }
  const text = 'No worker is running with this Redis and namespace, so no job starts.'
  return workers.length === 0 && callout('bad', 'No workers', text)
}

async function lines(operator: Operator, links: Links, query: KeyQuery): Promise<Html> {
  const { by = 'longest' } = query
  const { keys, next } = await operator.keys(query)
  const rows = await Promise.all(
    keys.map(async (line) => {
      const reason = await operator.reason(line)
      return html`<tr>
        <td>${keyLink(line.key, links)}</td>
        <td title="${reason.message}">${badge(...reasonLabels[reason.code])}</td>
        <td data-label="in line">${amount(line.backlog)}</td>
        <td data-label="joined">${line.oldest && when(line.oldest.since)}</td>
      </tr>`
    }),
  )
  return html`<section aria-label="${headings[by]}">
    <h2>${headings[by]}</h2>
    ${table('lines', ['Key', 'Why it waits', 'In line', 'First job joined'], rows, 'There are none.')}
    ${next && html`<p><a href="${links.page({ by, cursor: next })}">More</a></p>`}
  </section>`
}

const oldAfterSeconds = 60
/**
 * Postgres hides the age of some snapshots. Counting transactions reveals an old one even if this
 * process has only just seen it.
 */
const oldAfterTransactions = 50_000

/** Renders a warning that names the oldest holder of a snapshot, if it is old enough to matter. */
function oldSnapshotWarning(holders: readonly SnapshotHolder[]): Content {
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
