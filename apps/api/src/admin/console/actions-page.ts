import type { ActionQuery, ActionView, BulkView } from '@inturn/core'
import { type ActionName, actionNames, maxActionAgeDays, maxActions } from '@inturn/db'
import { filterText, jobCount, runBadge } from './bulk-page.ts'
import { filterForm, selectField, textField } from './forms.ts'
import { type Content, html } from './html.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import { amount, jobLink, keyLink, pageHeading, paging, section, when } from './parts.ts'
import { table } from './table.ts'

const actionLabels: Record<ActionName, string> = {
  'job.retry': 'Retried a job',
  'job.cancel': 'Cancelled a job',
  'job.run': 'Ran a job now',
  'key.pause': 'Paused a key',
  'key.resume': 'Resumed a key',
  'mutation.pause': 'Paused a mutation',
  'mutation.resume': 'Resumed a mutation',
  'schedule.pause': 'Paused a schedule',
  'schedule.resume': 'Resumed a schedule',
  'schedule.run': 'Ran a schedule',
  'schedule.remove': 'Removed a schedule',
  'bulk.retry': 'Started a bulk retry',
  'bulk.cancel': 'Started a bulk cancel',
  'bulk.stop': 'Stopped a bulk run',
  'failures.dismiss': 'Dismissed failures',
  'failures.restore': 'Restored failures',
  'forget.caller': "Forgot a caller's data",
  'forget.key': "Forgot a key's data",
}

const channelLabels: Record<ActionView['via'], string> = {
  console: 'Console',
  api: 'JSON route',
  board: 'Bull Board',
  command: 'Command',
  code: 'Code',
}

const note = `The latest ${amount(maxActions)} actions are kept for ${maxActionAgeDays} days. A name is the one that the operator gave, and is not verified.`

export const actionsPage: Page = {
  name: 'actions',
  label: 'Actions',
  async render({ operator, links, query }) {
    const { name, target, cursor } = query as ActionQuery
    const [{ actions, next }, runs] = await Promise.all([
      operator.actions.list({ name, target, cursor }),
      operator.bulk.list(),
    ])
    const running = runs.filter(({ status }) => status === 'running')
    const fields = [
      selectField(links, 'name', 'Action', actionNames, actionLabels),
      textField(links, 'target', 'Job id, key or name'),
    ]
    const record = table({
      label: 'Actions',
      rows: actions,
      id: (action) => JSON.stringify(action),
      empty: name || target ? 'No action matches.' : 'No action has been recorded.',
      columns: [
        { heading: 'Action', cell: ({ name }) => html`<b>${actionLabels[name] ?? name}</b>` },
        { heading: 'On', cell: (action) => [targetOf(action, links), detailOf(action, links)] },
        {
          heading: 'By',
          kind: 'short',
          cell: ({ user }) => user ?? html`<span class="faint">Unknown</span>`,
        },
        { heading: 'Through', kind: 'short', cell: ({ via }) => channelLabels[via] },
        { heading: 'When', kind: 'short', cell: ({ at }) => when(at) },
      ],
    })
    const body = html`
      ${pageHeading('Actions', undefined, note)}
      ${running.length > 0 && section('Bulk runs under way', runTable(running, links))}
      ${section('Record', [filterForm(links, 'actions', fields), record, paging(links, next)])}`
    return { title: 'Actions', body }
  },
}

function targetOf({ name, target, detail }: ActionView, links: Links): Content {
  const [kind] = name.split('.')
  if (target === null) {
    return (kind === 'key' || kind === 'schedule') && html`<span class="faint">Forgotten</span>`
  }
  const link = (url: string, text: Content = html`<code>${target}</code>`): Content =>
    html`<a href="${url}">${text}</a>`
  if (kind === 'key') return keyLink(target, links)
  if (kind === 'mutation') return link(links.page('jobs', { mutation: target }))
  if (kind === 'schedule') return link(links.page('schedule', { id: target }))
  if (kind !== 'bulk') return jobLink(target, links)
  return link(
    links.page('bulk', { run: target }),
    detail.count === undefined ? 'The run' : jobCount(detail.count),
  )
}

function detailOf(
  { target, detail: { count, filter, skipMissed } }: ActionView,
  links: Links,
): Content {
  return [
    target === null && count !== undefined && jobCount(count),
    filter !== undefined && html`<small>${filterText(filter, links)}</small>`,
    skipMissed && html`<small>Its overdue ticks were skipped</small>`,
  ]
}

function runTable(runs: BulkView[], links: Links): Content {
  return table({
    label: 'Bulk runs under way',
    rows: runs,
    id: ({ id }) => id,
    empty: '',
    columns: [
      {
        heading: 'Run',
        cell: ({ id, action, filter }) =>
          html`<a href="${links.page('bulk', { run: id })}"><b>Bulk ${action}</b></a><small>${filterText(filter, links)}</small>`,
      },
      { heading: 'Status', cell: runBadge },
      {
        heading: 'Progress',
        kind: 'number',
        cell: ({ done, skipped, total }) => `${amount(done + skipped)} of ${amount(total)}`,
      },
      { heading: 'Started', kind: 'short', cell: ({ startedAt }) => startedAt && when(startedAt) },
    ],
  })
}
