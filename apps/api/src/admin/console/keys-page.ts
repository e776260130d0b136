import type { KeyQuery } from '@inturn/core'
import { type Content, html } from './html.ts'
import { failingCallsSection } from './on-end-calls.ts'
import type { Page, PageContext } from './page.ts'
import {
  amount,
  badge,
  facts,
  keyLink,
  pageHeading,
  paging,
  reasonLabels,
  section,
  tabs,
  unlessTooSlow,
  when,
} from './parts.ts'
import { table } from './table.ts'
import { oldSnapshotWarning, outageWarning, pausedMutationsWarning } from './warnings.ts'

type Order = NonNullable<KeyQuery['by']>

const headings = { longest: 'Longest lines', oldest: 'Oldest lines', paused: 'Paused keys' }
const orderTabs = [
  ['Summary', undefined],
  ['Paused', 'paused'],
  ['Oldest', 'oldest'],
  ['Longest', 'longest'],
] as const
const linesInSummary = 8
const linesPerPage = 25
/** Ranking keys may read every line, so this page updates less often than others. */
const refreshMs = 5_000

export const keysPage: Page = {
  name: 'keys',
  label: 'Keys',
  async render(context) {
    const { links, query } = context
    const by = query.by as Order | undefined
    const content = await (by ? onePage(context, by) : summary(context))
    const body = [pageHeading('Keys', tabs(links, 'by', orderTabs)), content]
    return { title: by ? headings[by] : 'Keys', body, refreshMs }
  },
}

async function summary(context: PageContext): Promise<Content> {
  const { operator, links } = context
  const firstLines = async (by: Order): Promise<Content> => {
    const list = lines(context, { by, limit: linesInSummary }).then(({ rows, next }) => [
      rows,
      next &&
        html`<p class="paging"><a class="button" href="${links.page('keys', { by })}">More</a></p>`,
    ])
    // Ranking a very large backlog can time out, and that is when the operator most needs the rest
    // of the page.
    return section(headings[by], await unlessTooSlow(list))
  }
  const [status, pausedMutations, holders, calls, paused, oldest, longest] = await Promise.all([
    operator.status(),
    operator.mutations.pausedNames(),
    operator.snapshotHolders(),
    unlessTooSlow(
      operator.waits.failingOnEndCalls().then((all) => failingCallsSection(all, links)),
    ),
    firstLines('paused'),
    firstLines('oldest'),
    firstLines('longest'),
  ])
  return html`
    ${outageWarning(status)}
    ${pausedMutationsWarning(pausedMutations, links)}
    ${oldSnapshotWarning(holders)}
    ${facts({
      'Jobs in line': amount(status.backlog),
      'Oldest joined': status.oldest?.oldest ? when(status.oldest.oldest.since) : '–',
      Delayed: amount(status.delayed),
      'Paused keys': amount(status.pausedKeys),
      Workers: status.workers?.length ?? 'Unknown',
    })}
    ${status.pausedKeys > 0 && paused}
    ${calls}
    ${oldest}
    ${longest}`
}

async function onePage(context: PageContext, by: Order): Promise<Content> {
  const { cursor } = context.query
  const { rows, next } = await lines(context, { by, cursor, limit: linesPerPage })
  return section(headings[by], [rows, paging(context.links, next)])
}

async function lines(
  { operator, links }: PageContext,
  query: KeyQuery & { by: Order },
): Promise<{ rows: Content; next: string | null }> {
  const { keys, next } = await operator.keys(query)
  const explained = await Promise.all(
    keys.map(async (line) => ({ ...line, reason: await operator.reason(line) })),
  )
  const rows = table({
    label: headings[query.by],
    rows: explained,
    id: ({ key }) => key,
    empty: 'There are none.',
    columns: [
      { heading: 'Key', cell: ({ key }) => keyLink(key, links) },
      {
        heading: 'Why it waits',
        cell: ({ reason }) =>
          html`<span title="${reason.message}">${badge(...reasonLabels[reason.code])}</span>`,
      },
      { heading: 'In line', kind: 'number', cell: ({ backlog }) => amount(backlog) },
      {
        heading: 'First job joined',
        kind: 'short',
        cell: ({ oldest }) => oldest && when(oldest.since),
      },
    ],
  })
  return { rows, next }
}
