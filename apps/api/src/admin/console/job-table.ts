import type { JobSummary } from '@inturn/core'
import { dismissButton } from './dismiss-button.ts'
import { actionButton } from './forms.ts'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'
import { jobLink, keyLinks, statusBadge, when } from './parts.ts'
import { runNowButton } from './run-now.ts'
import { table } from './table.ts'

const keysPerRow = 3

interface JobTable {
  label: string
  jobs: readonly JobSummary[]
  empty: Content
  /** On a key's page, this is that key, so that rows list only their other keys. */
  key?: string
}

export function jobTable(links: Links, { label, jobs, empty, key }: JobTable): Html {
  return table({
    label,
    rows: jobs,
    id: (job) => job.id,
    empty,
    columns: [
      { heading: 'Job', cell: (job) => jobCell(job, links, key) },
      { heading: 'Status', cell: statusBadge },
      { heading: 'Note', cell: noteOn },
      { heading: 'Accepted', kind: 'short', cell: (job) => when(job.acceptedAt) },
      { heading: 'Actions', kind: 'actions', cell: (job) => jobButtons(job, links) },
    ],
  })
}

/** Renders failed jobs, with the time at which each failed. */
export function failureTable(links: Links, { label, jobs, empty }: JobTable): Html {
  return table({
    label,
    rows: jobs,
    id: (job) => job.id,
    empty,
    columns: [
      { heading: 'Job', cell: (job) => jobCell(job, links) },
      { heading: 'Error', cell: ({ lastError, code }) => lastError ?? code },
      { heading: 'Attempts', kind: 'number', cell: (job) => job.attempts },
      { heading: 'Failed', kind: 'short', cell: (job) => job.finishedAt && when(job.finishedAt) },
      { heading: 'Actions', kind: 'actions', cell: (job) => jobButtons(job, links) },
    ],
  })
}

/** Renders a job's mutation as a link, with its id and its keys below. */
function jobCell(job: JobSummary, links: Links, key?: string): Html {
  const others = job.keys.filter((other) => other !== key)
  const more = others.length > keysPerRow && ` and ${others.length - keysPerRow} more`
  const onKeys = html`<small>${key && 'also '}on ${keyLinks(others.slice(0, keysPerRow), links)}${more}</small>`
  return html`${jobLink(job.id, links, html`<b>${job.mutation}</b>`)}<small><code>${job.id}</code></small>${others.length > 0 && onKeys}`
}

function noteOn(job: JobSummary): Content {
  const { status, code, lastError, dueAt, nextAttemptAt } = job
  if (dueAt) return html`Due ${when(dueAt)}`
  if (status === 'failed') return lastError ?? code
  if (status !== 'pending') return code
  return [lastError, nextAttemptAt && html`<small>Next attempt ${when(nextAttemptAt)}</small>`]
}

/** Renders what an operator can do with a job, in a table's row or on the job's own page. */
export function jobButtons(job: JobSummary, links: Links): Content {
  const { id, status, retriedAs, forgotten } = job
  if (retriedAs) return jobLink(retriedAs, links, 'Retried')
  if (forgotten) return [html`<small>Forgotten</small>`, dismissButton(job, links)]
  const query = { job: id }
  const opensRetry = links.parameter('job') === id ? 'true' : undefined
  return [
    status === 'failed' &&
      actionButton(links, { action: 'retry', query: { ...query, opensRetry }, label: 'Retry' }),
    dismissButton(job, links),
    runNowButton(job, links),
    status === 'pending' &&
      actionButton(links, { action: 'cancel', query, label: 'Cancel', confirm: 'Cancel job' }),
  ]
}
