// One page follows a bulk run: it shows the count, asks for confirmation, and then shows the progress.

import type { BulkRequest, BulkView, JobFilter } from '@inturn/core'
import { actionButton } from './forms.ts'
import { type Content, type Html, html } from './html.ts'
import type { Links, Query } from './links.ts'
import type { Page } from './page.ts'
import {
  amount,
  badge,
  callout,
  exactlyWhen,
  facts,
  pageHeading,
  type Tone,
  when,
} from './parts.ts'

const wording = {
  retry: {
    verb: 'Retry',
    done: 'Retried',
    effect:
      'Each becomes a new job at the back of its lines, in the original order. Jobs that were retried, dismissed or forgotten are not counted, unless the filter asks for dismissed ones.',
  },
  cancel: {
    verb: 'Cancel',
    done: 'Cancelled',
    effect: 'This cannot be undone. A job that starts meanwhile may still finish.',
  },
}

const statusLabels: Record<BulkView['status'], [label: string, tone: Tone]> = {
  counting: ['Counting', 'info'],
  counted: ['Not started', 'warn'],
  running: ['Running', 'info'],
  done: ['Done', 'good'],
  stopped: ['Stopped', 'plain'],
}

const filterLabels: Record<Exclude<keyof JobFilter, 'idempotencyKey'>, string> = {
  status: 'status',
  mutation: 'mutation',
  key: 'key',
  keyPrefix: 'key starts with',
  caller: 'caller',
  id: 'id starts with',
  errorGroup: 'error group',
  failureState: 'failure is',
}

/** Renders the button that counts a filter's jobs, if they can be retried or cancelled. */
export function bulkButton(filter: JobFilter, links: Links): Content {
  const isFailed = filter.status === 'failed' || filter.errorGroup || filter.failureState
  const action = isFailed ? 'retry' : filter.status === 'pending' && 'cancel'
  if (!action || filter.failureState === 'retried' || filter.idempotencyKey) return false
  const label = `${wording[action].verb} all…`
  return actionButton(links, { action: 'count-bulk', query: { ...filter, action }, label })
}

export const bulkPage: Page = {
  name: 'bulk',
  parent: 'actions',
  async render({ operator, links, query }) {
    const run = await operator.bulk.get(query.run ?? '')
    const jobs = run.filter && links.page('jobs', run.filter)
    const title = `Bulk ${run.action}`
    const body = html`
      ${pageHeading(html`${title} ${runBadge(run)}`, jobs && html`<a class="button" href="${jobs}">Show what matches now</a>`, filterText(run.filter, links))}
      ${run.stalled && callout('warn', 'The run has stalled', 'Its process has ended, or cannot reach Postgres. An API or a worker will continue it.')}
      ${run.startedAt ? progress(run, links) : confirmation(run, links)}`
    const isChanging = run.status === 'counting' || run.status === 'running'
    return { title, body, refreshMs: isChanging && 1_000 }
  },
  actions: {
    async 'count-bulk'({ operator, links, query }) {
      const { id } = await operator.bulk.count(query as unknown as BulkRequest)
      return { done: 'Nothing changes until you confirm.', to: links.page('bulk', { run: id }) }
    },
    async 'start-bulk'({ operator, actor, query }) {
      const { action } = await operator.bulk.start(query.run ?? '', actor)
      return { done: `Started the bulk ${action}.` }
    },
    async 'stop-bulk'({ operator, actor, query }) {
      const { action, status } = await operator.bulk.stop(query.run ?? '', actor)
      const done =
        status === 'done' ? `The bulk ${action} had ended.` : `Stopped the bulk ${action}.`
      return { done }
    },
  },
  style: '.bulk h2 { margin-bottom: .4rem; } .bulk .controls { margin-top: .8rem; }',
}

export function runBadge({ status }: BulkView): Html {
  return badge(...statusLabels[status])
}

export function jobCount(count: number): string {
  return `${amount(count)} ${count === 1 ? 'job' : 'jobs'}`
}

export function filterText(filter: Query | null, links: Links): Content {
  if (!filter) return 'The filter has been forgotten'
  const shown = (name: string): Html => {
    const value = html`<code>${filter[name]}</code>`
    // A group's id means nothing to a reader, so it leads to the group's jobs and their error.
    if (name !== 'errorGroup') return value
    return html`<a href="${links.page('jobs', { errorGroup: filter[name] })}">${value}</a>`
  }
  return Object.entries(filterLabels)
    .filter(([name]) => filter[name] !== undefined)
    .map(([name, label], index) => html`${index > 0 ? ', ' : 'Where '}${label} ${shown(name)}`)
}

function confirmation({ id, action, status, total, createdAt }: BulkView, links: Links): Html {
  const { verb, effect } = wording[action]
  const card = (heading: string, text: Content, controls?: Content): Html =>
    html`<div class="card bulk"><h2>${heading}</h2>${text}<div class="controls">${controls}</div></div>`
  const query = { run: id }
  const discard = actionButton(links, { action: 'stop-bulk', query, label: 'Discard' })
  if (status === 'stopped') return card('The count was discarded', html`<p>No job was changed.</p>`)
  if (status === 'counting') {
    const text = html`<progress aria-label="Counting"></progress><p>${jobCount(total)} so far.</p>`
    return card('Counting the jobs', text, discard)
  }
  if (total === 0)
    return card(
      `There is no job to ${action}`,
      action === 'retry' &&
        html`<p>Jobs that were retried, dismissed or forgotten are not counted.</p>`,
    )
  const label = `${verb} ${jobCount(total)}`
  const tone = action === 'retry' ? 'primary' : 'danger'
  return card(
    `${label}?`,
    html`<p>${effect}</p><p class="faint">They were counted ${when(createdAt)}. Later jobs are left alone.</p>`,
    [actionButton(links, { action: 'start-bulk', query, label, tone }), discard],
  )
}

function progress(run: BulkView, links: Links): Html {
  const { id, action, status, total, done, skipped, startedAt, endedAt } = run
  const stop = actionButton(links, { action: 'stop-bulk', query: { run: id }, label: 'Stop' })
  return html`
    <div class="card bulk">
      <h2>${wording[action].done} ${amount(done)} of ${jobCount(total)}</h2>
      <progress aria-label="Progress" max="${total}" value="${done + skipped}"></progress>
      ${skipped > 0 && html`<p class="faint">A job is skipped if it has changed since the count, or is running.</p>`}
      ${status === 'running' && html`<div class="controls">${stop}</div>`}
    </div>
    ${facts({
      [wording[action].done]: amount(done),
      Skipped: amount(skipped),
      [status === 'stopped' ? 'Not reached' : 'Left']: amount(total - done - skipped),
      Started: startedAt && exactlyWhen(startedAt),
      Ended: endedAt && exactlyWhen(endedAt),
    })}`
}
