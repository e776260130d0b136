import type { BoundedCount, FailureGroup, FailureGroups } from '@inturn/core'
import { type FailureChange, type FailureState, maxExaminedGroups } from '@inturn/db'
import { attemptErrorsStyle } from './attempt-errors.ts'
import { bulkButton } from './bulk-page.ts'
import { actionButton, filterForm, selectField } from './forms.ts'
import { type Content, type Html, html } from './html.ts'
import { failureTable } from './job-table.ts'
import type { Links } from './links.ts'
import type { Action, Page } from './page.ts'
import { amount, pageHeading, paging, section, tabs, unlessTooSlow, when } from './parts.ts'
import { table } from './table.ts'

const failuresPerPage = 25
const groupsPerPage = 25
const emptyNotes = {
  open: 'No failure needs attention.',
  dismissed: 'No failure has been dismissed.',
  retried: 'No failure has been retried.',
}
const pastTenses = { dismiss: 'Dismissed', restore: 'Restored' }

export const failuresPage: Page = {
  name: 'failures',
  label: 'Failures',
  async render({ operator, links, query }) {
    const { mutation, errorGroup, cursor } = query
    const state = (query.state ?? 'open') as FailureState
    const filter = { state, mutation, errorGroup }
    const { jobs, next } = await operator.failures.list({
      ...filter,
      cursor,
      limit: failuresPerPage,
    })
    const reading = operator.failures.groups({ ...filter, limit: groupsPerPage })
    const [groups, counts, mutations] = await Promise.all([
      unlessTooSlow(reading.then((found) => groupTable(found, state, links))),
      // The counts are of all groups, so they would mislead beside one group.
      reading.then(
        (found) => (errorGroup ? undefined : found.counts),
        () => undefined,
      ),
      operator.search.mutations(),
    ])
    const allGroups = links.page('failures', { state: query.state })
    const body = html`
      ${pageHeading('Failures', stateTabs(links, counts), 'A failure is open until someone retries or dismisses it.')}
      ${!errorGroup && filterForm(links, 'failures', selectField(links, 'mutation', 'Mutation', mutations), { state: query.state })}
      ${errorGroup ? section('Group', groups, html`<a class="button" href="${allGroups}">All groups</a>`) : section('Groups', groups, jobs.length > 0 && bulkButton({ mutation, failureState: state }, links))}
      ${section('Latest failures', [failureTable(links, { label: 'Latest failures', jobs, empty: emptyNotes[state] }), paging(links, next, 'latest-failures')])}`
    return { title: 'Failures', body, refreshMs: 5_000 }
  },
  actions: {
    dismiss: changeOne('dismiss'),
    restore: changeOne('restore'),
    'dismiss-group': changeGroup('dismiss'),
    'restore-group': changeGroup('restore'),
  },
  style: `${attemptErrorsStyle}
@media (min-width: 54.01rem) { #groups td:first-child, #group td:first-child { width: auto; } }`,
}

function changeOne(change: FailureChange): Action {
  return async ({ operator, query, actor }) => {
    const job = await operator.failures.change(change, query.job ?? '', actor)
    return job.failureState === 'retried'
      ? { done: `The ${job.mutation} job ${job.id} has been retried already.` }
      : { done: `${pastTenses[change]} the failure of the ${job.mutation} job ${job.id}.` }
  }
}

function changeGroup(change: FailureChange): Action {
  return async ({ operator, query, actor }) => {
    const group = { errorGroup: query.errorGroup ?? '', until: query.until }
    const { changed, more } = await operator.failures.changeGroup(change, group, actor)
    const rest = more ? ' The group has more: press the button again.' : ''
    return {
      done: `${pastTenses[change]} ${amount(changed)} failure${changed === 1 ? '' : 's'}.${rest}`,
    }
  }
}

function countOf({ count, more }: BoundedCount): string {
  return amount(count) + (more ? '+' : '')
}

function stateTabs(links: Links, counts: FailureGroups['counts'] | undefined): Html {
  const label = (text: string, state: FailureState): string =>
    counts ? `${text} ${countOf(counts[state])}` : text
  return tabs(links, 'state', [
    [label('Open', 'open'), undefined],
    [label('Dismissed', 'dismissed'), 'dismissed'],
    [label('Retried', 'retried'), 'retried'],
  ])
}

function groupTable(
  { groups, more, counts }: FailureGroups,
  state: FailureState,
  links: Links,
): Content {
  const rows = table<FailureGroup>({
    label: 'Groups',
    rows: groups,
    id: (group) => group.id,
    empty: emptyNotes[state],
    columns: [
      {
        heading: 'Mutation and error',
        cell: ({ id, mutation, error }) =>
          html`<a href="${links.here({ errorGroup: id, cursor: undefined })}"><b>${mutation}</b><br><code>${error ?? 'The error has been forgotten.'}</code></a>`,
      },
      { heading: 'Jobs', kind: 'number', cell: countOf },
      { heading: 'First', kind: 'short', cell: (group) => when(group.firstFailedAt) },
      { heading: 'Last', kind: 'short', cell: (group) => when(group.lastFailedAt) },
      { heading: 'Actions', kind: 'actions', cell: (group) => groupButtons(group, state, links) },
    ],
  })
  const isCapped = [...groups, ...Object.values(counts)].some((count) => count.more)
  const notes = [
    groups.some(({ error }) => error?.includes('#')) && 'A # stands for an id or a number. ',
    isCapped && 'Counting stopped at each number that has a +. ',
    more &&
      `These are the groups that failed last, among at most ${amount(maxExaminedGroups)} groups and those of the latest failures. Dismiss some, or choose a mutation, to see others.`,
  ]
  return [rows, notes.some(Boolean) && html`<p class="faint">${notes}</p>`]
}

function groupButtons(group: FailureGroup, state: FailureState, links: Links): Content {
  // `until` spares the failures that come after the operator has looked.
  const query = { errorGroup: group.id, until: group.lastFailedAt }
  return [
    bulkButton({ mutation: group.mutation, errorGroup: group.id, failureState: state }, links),
    state === 'open' &&
      actionButton(links, { action: 'dismiss-group', query, label: 'Dismiss all' }),
    state === 'dismissed' &&
      actionButton(links, { action: 'restore-group', query, label: 'Restore all' }),
  ]
}
