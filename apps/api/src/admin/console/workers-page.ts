import type { WorkerView } from '@inturn/core'
import { formatValue } from './chart-data.ts'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import {
  amount,
  duration,
  emptyNote,
  idOf,
  jobLink,
  keyLink,
  pageHeading,
  paging,
} from './parts.ts'
import { table } from './table.ts'
import { outageWarning, postgresWarning } from './warnings.ts'

const shownMutations = 200

export const workersPage: Page = {
  name: 'workers',
  label: 'Workers',
  async render({ operator, gateway, links, query }) {
    const [{ workers, total, next }, postgres] = await Promise.all([
      operator.workers.list({ cursor: query.cursor }),
      // The list comes from Redis alone, and would look healthy while no job can run.
      gateway.stores.readiness.postgres(),
    ])
    const note = total ? `${amount(total)} running. Each reports once a second.` : undefined
    const body = html`
      ${pageHeading('Workers', undefined, note)}
      ${postgres.works ? !total && outageWarning({ workers: workers && [] }) : postgresWarning(postgres.problem)}
      ${workers?.map((worker) => workerSection(worker, links))}
      ${paging(links, next)}`
    return { title: 'Workers', body }
  },
  style: `
    .worker h2 span { font-weight: 400; }
    .worker .controls { gap: .25rem 1.25rem; }
    .worker progress { width: 6rem; margin-right: .5rem; vertical-align: middle; }
    .worker details { margin-top: .5rem; color: var(--faint); font-size: .8rem; }
    .worker details p { margin: .25rem 0 0; }`,
}

function workerSection(worker: WorkerView, links: Links): Html {
  const { id, host, pid, startedAt, slots, activity } = worker
  const uptimeMs = Math.max(0, Date.now() - Date.parse(startedAt))
  const slotsInUse =
    activity &&
    html`<span><progress aria-hidden="true" max="${slots}" value="${activity.slotsInUse}"></progress>${activity.slotsInUse} of ${slots} slots in use</span>`
  return html`<section class="worker" id="${idOf('worker', id)}" aria-label="Process ${pid} on ${host}">
    <div class="heading">
      <h2>${host} <span class="faint">process ${pid}</span></h2>
      <div class="controls">${slotsInUse}<time datetime="${startedAt}" title="${startedAt}">Up ${duration(uptimeMs)}</time></div>
    </div>
    ${runningJobs(worker, links)}
    ${mutationList(worker, links)}
  </section>`
}

function runningJobs({ id, activity }: WorkerView, links: Links): Content {
  if (!activity) return emptyNote('This worker is of release 0.1.0, and does not say what it runs.')
  const { running, runningCount } = activity
  const unlisted = runningCount - running.length
  const list = table({
    label: `Jobs of worker ${id}`,
    rows: running,
    id: (job) => job.id,
    empty: 'No job is running.',
    columns: [
      {
        heading: 'Job',
        cell: ({ id, mutation, batchSize }) =>
          html`${jobLink(id, links, html`<b>${mutation}</b>`)}${batchSize > 1 && ` and ${amount(batchSize - 1)} more in one transaction`}<small><code>${id}</code></small>`,
      },
      { heading: 'Key', cell: ({ key }) => keyLink(key, links) },
      { heading: 'Running for', kind: 'number', cell: (job) => formatValue(job.runningMs, 'ms') },
    ],
  })
  return [list, unlisted > 0 && html`<small>${amount(unlisted)} more started after these.</small>`]
}

function mutationList({ mutations }: WorkerView, links: Links): Html {
  const all = Object.entries(mutations)
  const items = all
    .slice(0, shownMutations)
    .map(
      ([mutation, version], index) =>
        html`${index > 0 && ', '}<a href="${links.page('jobs', { mutation })}">${mutation}</a>${version > 1 && ` (version ${version})`}`,
    )
  const more = all.length > shownMutations && ` and ${amount(all.length - shownMutations)} more`
  return html`<details><summary>${amount(all.length)} mutation${all.length !== 1 && 's'}</summary><p>${items}${more}</p></details>`
}
