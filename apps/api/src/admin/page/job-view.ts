import type { JobDetail, JobSummary } from '@inturn/core'
import { type Content, type Html, html } from './html.ts'
import type { View } from './layout.ts'
import type { Links } from './links.ts'
import { facts, jobLink, keyLinks, statusBadge, table, when } from './parts.ts'

const keysPerRow = 3

/**
 * Renders a table of jobs. On a key's page, pass that key, so that rows list only their other keys.
 */
export function jobTable(jobs: JobSummary[], links: Links, ifEmpty: string, key?: string): Html {
  const rows = jobs.map((job) => {
    const others = job.keys.filter((other) => other !== key)
    const more = others.length > keysPerRow && ` and ${others.length - keysPerRow} more`
    const onKeys = html`<small>${key && 'also '}on ${keyLinks(others.slice(0, keysPerRow), links)}${more}</small>`
    return html`<tr>
      <td>${jobLink(job.id, links, job.mutation)}<small><code>${job.id}</code></small>${others.length > 0 && onKeys}</td>
      <td>${statusBadge(job)}</td>
      <td>${noteOn(job)}</td>
      <td data-label="accepted">${when(job.acceptedAt)}</td>
      <td>${actionOn(job, links, key)}</td>
    </tr>`
  })
  return table('jobs', ['Job', 'Status', 'Note', 'Accepted', ''], rows, ifEmpty)
}

function noteOn({ status, code, lastError, dueAt, nextAttemptAt }: JobSummary): Content {
  if (dueAt) return html`Due ${when(dueAt)}`
  if (status === 'failed') return lastError ?? code
  if (status !== 'pending') return code
  return [lastError, nextAttemptAt && html`<small>Next attempt ${when(nextAttemptAt)}</small>`]
}

function actionOn(job: JobSummary, links: Links, key?: string): Content {
  const { id, status, retriedAs, forgotten } = job
  if (retriedAs) return jobLink(retriedAs, links, 'Retried')
  if (forgotten) return html`<small>Forgotten</small>`
  if (links.isReadOnly) return false
  if (status === 'failed') {
    return html`<form method="post" action="${links.action('retry', { job: id, key })}"><button>Retry</button></form>`
  }
  // Cancelling takes two clicks, because it cannot be undone.
  return (
    status === 'pending' &&
    html`<details><summary>Cancel…</summary><form method="post" action="${links.action('cancel', { job: id, key })}"><button>Cancel job</button></form></details>`
  )
}

export function jobView(job: JobDetail, links: Links): View {
  const { forgotten, status } = job
  const isWaiting = status === 'pending' && !job.dueAt
  const body = html`
    <div class="bar"><h1>${job.mutation} ${statusBadge(job)}</h1>${actionOn(job, links)}</div>
    <section class="card">
      <code>${job.id}</code>
      <p>On ${keyLinks(job.keys, links)}</p>
      ${isWaiting && html`<p class="faint">Open a key to see why it waits.</p>`}
      ${job.parentId && html`<p>Follow-up of ${jobLink(job.parentId, links)}</p>`}
      ${job.retryOf && html`<p>Retries ${jobLink(job.retryOf, links)}</p>`}
      ${forgotten && html`<p class="faint">Its input and outcome have been forgotten.</p>`}
    </section>
    ${facts({
      Accepted: when(job.acceptedAt),
      Due: job.dueAt && when(job.dueAt),
      Expires: status === 'pending' && job.expiresAt && when(job.expiresAt),
      'Next attempt': job.nextAttemptAt && when(job.nextAttemptAt),
      Ended: job.finishedAt && when(job.finishedAt),
      Attempts: job.attempts,
      Version: job.version,
    })}
    ${job.followUps.length > 0 && html`<h2>Follow-ups</h2>${jobTable(job.followUps, links, '')}`}
    ${job.failure && html`<h2>Last failure</h2><pre>${job.failure}</pre>`}
    ${job.error !== null && jsonSection('Error', job.error)}
    ${!forgotten && jsonSection('Input', job.input)}
    ${!forgotten && status === 'committed' && jsonSection('Result', job.result)}
    ${job.callerId !== '' && jsonSection('Caller', job.caller)}`
  return { title: `Job ${job.id}`, body }
}

function jsonSection(heading: string, value: unknown): Html {
  return html`<h2>${heading}</h2><pre>${JSON.stringify(value, null, 2)}</pre>`
}
