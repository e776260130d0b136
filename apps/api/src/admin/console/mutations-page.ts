import type { MutationView } from '@inturn/core'
import { maxCountPerMutation, type StoredStatus, storedStatuses } from '@inturn/db'
import { actionButton } from './forms.ts'
import { type Content, html } from './html.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import { amount, badge, pageHeading, when } from './parts.ts'
import { type Column, table } from './table.ts'
import { pausedMutationsWarning } from './warnings.ts'

const note =
  'A paused mutation still accepts jobs. They keep their places in line, so later jobs on their keys wait too.'

export const mutationsPage: Page = {
  name: 'mutations',
  label: 'Mutations',
  async render({ operator, links }) {
    const mutations = await operator.mutations.list()
    const rows = table({
      label: 'Mutations',
      rows: mutations,
      id: ({ name }) => name,
      empty: 'No mutation is known.',
      columns: [
        { heading: 'Mutation', cell: (mutation) => nameCell(mutation, links) },
        { heading: 'State', cell: stateCell },
        ...storedStatuses.map((status) => countColumn(status, links)),
        { heading: 'Actions', kind: 'actions', cell: (mutation) => pauseOrResume(mutation, links) },
      ],
    })
    const body = [
      pageHeading('Mutations', undefined, note),
      pausedMutationsWarning(
        mutations.filter((it) => it.pausedAt).map((it) => it.name),
        links,
      ),
      rows,
    ]
    return { title: 'Mutations', body, refreshMs: 5_000 }
  },
  actions: {
    async 'pause-mutation'({ operator, actor, query }) {
      const { name } = await operator.mutations.pause(query.mutation ?? '', actor)
      return { done: `Paused the mutation ${name}.` }
    },
    async 'resume-mutation'({ operator, actor, query }) {
      const { name } = await operator.mutations.resume(query.mutation ?? '', actor)
      return { done: `Resumed the mutation ${name}.` }
    },
  },
}

function nameCell({ name, version }: MutationView, links: Links): Content {
  return html`<a href="${links.page('jobs', { mutation: name })}"><b>${name}</b></a>
    <small>${version === null ? "Not in this API's app" : `Version ${version}`}</small>`
}

function stateCell({ pausedAt, workers }: MutationView): Content {
  if (pausedAt) return html`${badge('Paused', 'bad')}<small>${when(pausedAt)}</small>`
  if (workers === null) return badge('Unknown without Redis', 'plain')
  if (workers === 0) return badge('No worker knows it', 'warn')
  return badge(`On ${amount(workers)} ${workers === 1 ? 'worker' : 'workers'}`, 'good')
}

function countColumn(status: StoredStatus, links: Links): Column<MutationView> {
  return {
    heading: status.charAt(0).toUpperCase() + status.slice(1),
    kind: 'number',
    cell({ name, counts: { [status]: count } }) {
      if (count === 0) return html`<span class="faint">0</span>`
      const url = links.page('jobs', { mutation: name, status })
      return html`<a href="${url}">${amount(count)}${count === maxCountPerMutation && '+'}</a>`
    },
  }
}

function pauseOrResume({ name, pausedAt }: MutationView, links: Links): Content {
  const query = { mutation: name }
  return actionButton(
    links,
    pausedAt
      ? { action: 'resume-mutation', query, label: 'Resume', tone: 'primary' }
      : { action: 'pause-mutation', query, label: 'Pause', confirm: 'Pause all its jobs' },
  )
}
