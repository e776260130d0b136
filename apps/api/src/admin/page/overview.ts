import type { KeyQuery, Operator, SystemStatus } from '@inturn/core'
import { isUnanswered } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import { jobTable } from './job-view.ts'
import type { View } from './layout.ts'
import type { Links } from './links.ts'
import { oldSnapshot } from './old-snapshot.ts'
import { amount, badge, callout, facts, keyLink, reasonLabels, table, when } from './parts.ts'

const headings = { longest: 'Longest lines', oldest: 'Oldest lines', paused: 'Paused keys' }
const linesInOverview = 8
const linesPerPage = 25

export async function overview(operator: Operator, links: Links): Promise<View> {
  const section = (by: keyof typeof headings): Promise<Html> =>
    // A backlog that is too large to rank is when the rest of the page is needed most.
    lines(operator, links, { by, limit: linesInOverview }).catch((error: unknown) => {
      if (!isUnanswered(error)) throw error
      return html`<h2>${headings[by]}</h2><p class="card faint">Reading them took too long.</p>`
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
    ${alarm(status)}
    ${oldSnapshot(holders)}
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
      ${jobTable(status.recentFailures, links, 'No failed job is retained.')}
    </section>`
  return { title: 'Keys', body }
}

export async function linesView(operator: Operator, links: Links, query: KeyQuery): Promise<View> {
  const body = await lines(operator, links, { ...query, limit: linesPerPage })
  return { title: headings[query.by ?? 'longest'], body }
}

function alarm({ workers }: SystemStatus): Content {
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
