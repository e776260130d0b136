import type { JobQuery, KeyDetail } from '@inturn/core'
import { bulkButton } from './bulk-page.ts'
import { actionButton } from './forms.ts'
import { type Content, type Html, html } from './html.ts'
import { jobTable } from './job-table.ts'
import type { Links } from './links.ts'
import type { Page, PageContext } from './page.ts'
import {
  amount,
  anchorOf,
  callout,
  duration,
  facts,
  jobLink,
  keyLinks,
  pageHeading,
  paging,
  reasonLabels,
  section,
  tabs,
  unlessTooSlow,
  when,
} from './parts.ts'

const jobsPerPage = 20
const latestLabel = 'Latest jobs'
const statusTabs = [
  ['All', undefined],
  ['Pending', 'pending'],
  ['Failed', 'failed'],
] as const

export const keyPage: Page = {
  name: 'key',
  parent: 'keys',
  async render(context) {
    const { operator, links, query } = context
    const [detail, latest] = await Promise.all([
      operator.key(query.key ?? ''),
      // While Postgres holds an old snapshot, this query may scan many dead rows and time out.
      unlessTooSlow(latestJobs(context)),
    ])
    const { key, backlog, oldest, paused, jobs } = detail
    const label = 'Front of the line'
    const { status } = query as JobQuery
    const views = tabs(links, 'status', statusTabs, anchorOf(latestLabel))
    const body = html`
      ${pageHeading(html`<code>${key}</code>`, pauseOrResume(detail, links))}
      ${reasonCallout(detail, links)}
      ${facts({
        'In line': amount(backlog),
        'First job joined': oldest && when(oldest.since),
        Paused: paused && when(paused.at),
        Holder: holdersOf(detail),
      })}
      ${section(label, [
        jobTable(links, { label, jobs, empty: 'Nothing is in line.', key }),
        backlog > jobs.length &&
          html`<p class="faint">And ${amount(backlog - jobs.length)} more.</p>`,
      ])}
      ${section(latestLabel, latest, [bulkButton({ key, status }, links), views])}`
    return { title: key, body }
  },
  actions: {
    async pause({ operator, actor, query }) {
      const { key } = await operator.pause(query.key ?? '', actor)
      return { done: `Paused the key ${key}.` }
    },
    async resume({ operator, actor, query }) {
      const { key } = await operator.resume(query.key ?? '', actor)
      return { done: `Resumed the key ${key}.` }
    },
  },
}

async function latestJobs({ operator, links, query }: PageContext): Promise<Content> {
  const { status, cursor } = query as JobQuery
  const key = operator.canonicalKey(query.key ?? '')
  const { jobs, next } = await operator.jobs({ key, status, cursor, limit: jobsPerPage })
  return [
    jobTable(links, { label: latestLabel, jobs, empty: 'No stored job matches.', key }),
    paging(links, next, anchorOf(latestLabel)),
  ]
}

function pauseOrResume({ key, paused }: KeyDetail, links: Links): Content {
  return paused
    ? actionButton(links, { action: 'resume', query: { key }, label: 'Resume', tone: 'primary' })
    : actionButton(links, { action: 'pause', query: { key }, label: 'Pause' })
}

function reasonCallout({ known, reason, paused }: KeyDetail, links: Links): Html {
  if (!known) return callout('warn', 'Unknown key', reason.message)
  const [label, tone] = reasonLabels[reason.code]
  return callout(tone, label, [
    reason.message,
    reason.keys && html` See ${keyLinks(reason.keys, links)}.`,
    paused?.jobId && html` ${jobLink(paused.jobId, links, 'See its failure')}.`,
  ])
}

function holdersOf({ holders }: KeyDetail): Content {
  if (!holders) return 'Unknown without Redis'
  if (holders.length === 0) return 'Nobody'
  return holders.map(
    ({ kind, host, pid, remainingMs }) =>
      html`${kind === 'worker' ? 'A worker' : 'A direct lease'}
        <small>Process ${pid} on ${host}. ${duration(remainingMs)} left, unless renewed.</small>`,
  )
}
