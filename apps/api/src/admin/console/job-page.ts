import { limits } from '@inturn/client'
import type { JobDetail, JobWait } from '@inturn/core'
import { attemptErrors } from './attempt-errors.ts'
import { type Content, type Html, html } from './html.ts'
import { jobButtons, jobTable } from './job-table.ts'
import type { Links } from './links.ts'
import { onEndCallout } from './on-end-calls.ts'
import type { Page } from './page.ts'
import {
  amount,
  callout,
  exactlyWhen,
  facts,
  jobLink,
  jsonBlock,
  keyLink,
  keyLinks,
  pageHeading,
  reasonLabels,
  section,
  statusBadge,
  when,
} from './parts.ts'
import { runNow } from './run-now.ts'

export const jobPage: Page = {
  name: 'job',
  parent: 'jobs',
  async render({ operator, links, query }) {
    const job = await operator.job(query.job ?? '')
    const { waiting, onEnd } = await operator.waits.of(job)
    const waits = [waiting && waitCallout(job, waiting, links), onEnd && onEndCallout(onEnd)]
    return { title: `Job ${job.id}`, body: jobBody(job, waits, links) }
  },
  actions: {
    'run-now': runNow,
    async cancel({ operator, actor, query }) {
      const { id, mutation } = await operator.cancel(query.job ?? '', actor)
      return { done: `Cancelled the ${mutation} job ${id}.` }
    },
    async retry({ operator, actor, links, query }) {
      const { job, duplicate } = await operator.retry(query.job ?? '', actor)
      const done = duplicate
        ? `The ${job.mutation} job ${job.retryOf} had been retried already.`
        : `Retried the ${job.mutation} job ${job.retryOf}.`
      return { done, to: query.opensRetry && links.job(job.id) }
    },
  },
}

function waitCallout(job: JobDetail, { code, message, key, ahead }: JobWait, links: Links): Html {
  if (code === 'delayed') {
    return callout('info', 'Delayed', html`It joins its lines ${job.dueAt && when(job.dueAt)}.`)
  }
  const [label, tone] = reasonLabels[code]
  const onKey = key !== null && html`On ${keyLink(key, links)}: `
  if (!ahead) return callout(tone, label, html`It is first in line. ${onKey}${message}`)
  const count = `${amount(ahead)}${ahead === limits.maxAhead ? ' or more' : ''}`
  const heading = `${count} ${ahead === 1 ? 'job is' : 'jobs are'} ahead of it`
  return callout(tone, heading, [onKey, message])
}

function jobBody(job: JobDetail, waits: Content, links: Links): Html {
  const { forgotten, status, followUps, mutation, callerId } = job
  return html`
    ${pageHeading(html`${mutation} ${statusBadge(job)}`, jobButtons(job, links), html`<code>${job.id}</code>`)}
    ${waits}
    <div class="card">
      <p>On ${keyLinks(job.keys, links)}</p>
      ${callerId !== '' && html`<p>Submitted by <a href="${links.page('jobs', { caller: callerId })}"><code>${callerId}</code></a></p>`}
      ${job.parentId && html`<p>Follow-up of ${jobLink(job.parentId, links)}</p>`}
      ${job.retryOf && html`<p>Retries ${jobLink(job.retryOf, links)}</p>`}
      ${forgotten && html`<p class="faint">Its input and outcome have been forgotten.</p>`}
    </div>
    ${facts({
      Accepted: exactlyWhen(job.acceptedAt),
      Due: job.dueAt && exactlyWhen(job.dueAt),
      Expires: status === 'pending' && job.expiresAt && exactlyWhen(job.expiresAt),
      'Next attempt': job.nextAttemptAt && exactlyWhen(job.nextAttemptAt),
      Ended: job.finishedAt && exactlyWhen(job.finishedAt),
      Attempts: job.attempts,
      Version: job.version,
    })}
    ${followUps.length > 0 && section('Follow-ups', jobTable(links, { label: 'Follow-ups', jobs: followUps, empty: '' }))}
    ${attemptErrors(job)}
    ${job.error !== null && section('Error', jsonBlock(job.error))}
    ${!forgotten && section('Input', jsonBlock(job.input))}
    ${!forgotten && status === 'committed' && section('Result', jsonBlock(job.result))}
    ${callerId !== '' && section('Caller', jsonBlock(job.caller))}`
}
