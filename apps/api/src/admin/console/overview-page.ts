import {
  type History,
  type HistoryPoint,
  type HistoryQuery,
  type Overview,
  orNullIfUnanswered,
} from '@inturn/core'
import { type Chart, charts } from './chart.ts'
import { formatValue } from './chart-data.ts'
import { type Content, type Html, html } from './html.ts'
import { failureTable } from './job-table.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import {
  amount,
  badge,
  callout,
  duration,
  emptyNote,
  facts,
  keyLink,
  pageHeading,
  section,
  type Tone,
  tabs,
  when,
} from './parts.ts'
import { table } from './table.ts'
import { oldSnapshotWarning, postgresWarning } from './warnings.ts'

const rangeTabs = [
  ['Hour', undefined],
  ['Day', 'day'],
] as const
const outcomes = [
  ['Committed', 'committed', 'good'],
  ['Rejected', 'rejected', 'info'],
  ['Failed', 'failed', 'bad'],
  ['Cancelled', 'cancelled', 'plain'],
  ['Expired', 'expired', 'warn'],
] as const
/** A job or an `onEnd` that has waited this long needs attention, as in the alert rules. */
const longWaitMs = 300_000
/** The current period has no rate until this much of it has passed, since counts arrive 5 s apart. */
const minCoveredMs = 15_000

export const overviewPage: Page = {
  name: 'overview',
  label: 'Overview',
  async render({ operator, links, query }) {
    const [now, history] = await Promise.all([
      operator.overview.read(),
      orNullIfUnanswered(operator.history.read({ range: query.range } as HistoryQuery)),
    ])
    const body = html`
      ${pageHeading('Overview', storeBadges(now))}
      ${outages(now, links)}
      ${oldSnapshotWarning(now.snapshotHolders ?? [])}
      ${currentFigures(now, links)}
      ${needsAttention(now, links)}
      ${history ? pastActivity(history, now, links) : section('History', emptyNote('Postgres has the history, and did not answer.'))}
      ${recentFailures(now, links)}`
    return { title: 'Overview', body }
  },
  style: `
    .attention { margin: 0; padding: .3rem 1rem; list-style: none; }
    .attention li { padding: .45rem 0; }
    .attention li + li { border-top: 1px solid var(--line); }
    .attention li::before { content: ""; display: inline-block; width: .5rem; height: .5rem; margin-right: .6rem; border-radius: 50%; background: var(--tone); }
    .attention a { text-decoration: underline; text-underline-offset: .15em; }
    #last-hour .charts, #last-day .charts { grid-template-columns: repeat(auto-fit, minmax(min(max(24rem, 40%), 100%), 1fr)); }
    #last-hour .facts > div, #last-day .facts > div { flex-basis: 7.75rem; }
    .footnote { margin: .5rem 0 0; color: var(--faint); font-size: .8rem; }`,
}

function storeBadges({ stores }: Overview): Content {
  const state = (name: string, works: boolean): Html =>
    badge(`${name} ${works ? 'up' : 'down'}`, works ? 'good' : 'bad')
  return [state('Postgres', stores.postgres), state('Redis', stores.redis)]
}

function outages({ stores, workers }: Overview, links: Links): Content {
  // A store with a problem answers, so the problem says more than "down" would.
  if (stores.problems) return callout('bad', 'Jobs cannot run', stores.problems.join(' '))
  const noWorkers = html`No <a href="${links.page('workers')}">worker</a> is running with this Redis and namespace, so no job starts.`
  const whileRedisIsDown = stores.postgres
    ? 'Jobs are still accepted, and start once it is back.'
    : 'No job starts until it is back.'
  return [
    !stores.postgres && postgresWarning(),
    !stores.redis && callout('bad', 'Redis is down', whileRedisIsDown),
    workers === 0 && callout('bad', 'No workers', noWorkers),
  ]
}

function currentFigures({ waiting, workers, openFailures }: Overview, links: Links): Html {
  const unknown = html`<span class="faint">Unknown</span>`
  const count = (value: number | null | undefined, url: string, more = false): Html =>
    typeof value === 'number' ? html`<a href="${url}">${amount(value)}${more && '+'}</a>` : unknown
  const oldest = waiting?.oldest
  return facts({
    'Jobs in line': count(waiting?.backlog, links.page('keys')),
    'Oldest joined': oldest
      ? html`<a href="${links.key(oldest.key)}">${when(oldest.since)}</a>`
      : waiting
        ? '–'
        : unknown,
    Delayed: count(waiting?.delayed, links.delayedJobs),
    'Open failures': count(openFailures?.count, links.page('failures'), openFailures?.more),
    Workers: count(workers, links.page('workers')),
  })
}

function needsAttention({ waiting, openFailures }: Overview, links: Links): Content {
  const items: Html[] = []
  const add = (tone: Tone, text: Content): number =>
    items.push(html`<li class="${tone}">${text}</li>`)
  const counted = (count: number, noun: string, url: string, more = false): Html =>
    html`<a href="${url}">${amount(count)}${more && '+'} ${noun}${count !== 1 && 's'}</a>`
  const { pausedKeys, pausedMutations, stuckSchedules, oldest, oldestOnEndSeconds } = waiting ?? {}

  if (openFailures?.count) {
    const jobs = counted(
      openFailures.count,
      'failed job',
      links.page('failures'),
      openFailures.more,
    )
    add('bad', html`${jobs} to retry or dismiss.`)
  }
  if (stuckSchedules) {
    const url = links.page('schedules', { status: 'stuck' })
    add(
      'bad',
      html`${counted(stuckSchedules, 'stuck schedule', url)}, whose ticks cannot become jobs.`,
    )
  }
  if (pausedKeys) {
    const url = links.page('keys', { by: 'paused' })
    add('warn', html`${counted(pausedKeys, 'paused key', url)}, whose jobs wait.`)
  }
  if (pausedMutations) {
    const url = links.page('mutations')
    add('warn', html`${counted(pausedMutations, 'paused mutation', url)}, whose jobs wait.`)
  }
  const waitedMs = oldest ? Date.now() - Date.parse(oldest.since) : 0
  if (oldest && waitedMs > longWaitMs) {
    add(
      'warn',
      html`A job has been in line for ${duration(waitedMs)}, on ${keyLink(oldest.key, links)}.`,
    )
  }
  const onEndMs = (oldestOnEndSeconds ?? 0) * 1_000
  if (onEndMs > longWaitMs) {
    add(
      'warn',
      html`An <a href="${links.page('keys')}"><code>onEnd</code> call</a> has not succeeded, ${duration(onEndMs)} after its job ended.`,
    )
  }
  return (
    items.length > 0 && section('Needs attention', html`<ul class="card attention">${items}</ul>`)
  )
}

function pastActivity(history: History, now: Overview, links: Links): Html {
  const { range, total } = history
  const totals = outcomes.map(([label, status]) => [label, amount(total.ended[status])])
  const timing = (field: 'waitMs' | 'runMs'): Content => {
    const { p50, p99 } = total[field] ?? {}
    return html`${formatValue(p50, 'ms')}<small>p99 ${formatValue(p99, 'ms')}</small>`
  }
  const figures = facts({
    ...Object.fromEntries(totals),
    'Median wait': timing('waitMs'),
    'Median run': timing('runMs'),
  })
  const body = [figures, charts(...chartsOf(history, now)), gapNote(history)]
  return html`
    ${section(`Last ${range}`, body, tabs(links, 'range', rangeTabs))}
    <div class="columns">${hottestKeys(history, links)}${conflicts(history, links)}</div>`
}

function chartsOf({ points, stepSeconds }: History, { waiting }: Overview): Chart[] {
  const stepMs = stepSeconds * 1_000
  const times = points.map(({ at }) => Date.parse(at))
  const perMinute = ({ at, ended, hadWorker }: HistoryPoint, status: keyof typeof ended) => {
    // Without a worker, the API may still have cancelled jobs.
    if (!hadWorker && Object.values(ended).every((count) => count === 0)) return null
    const coveredMs = Math.min(stepMs, Date.now() - Date.parse(at))
    return coveredMs < minCoveredMs ? null : ended[status] / (coveredMs / 60_000)
  }
  const timing = (title: string, field: 'waitMs' | 'runMs'): Chart => ({
    ...{ title, times, unit: 'ms', logarithmic: true },
    series: [
      { label: 'p50', color: 'teal', values: points.map((point) => point[field]?.p50 ?? null) },
      { label: 'p99', color: 'purple', values: points.map((point) => point[field]?.p99 ?? null) },
    ],
  })
  const backlogs = points.map(({ backlog }) => backlog)
  if (waiting) backlogs[backlogs.length - 1] = waiting.backlog
  return [
    {
      ...{ title: 'Throughput', unit: 'perMinute', stacked: true },
      // A stacked chart draws each value up to its time, so these are the periods' ends.
      times: times.map((time) => time + stepMs),
      series: outcomes.map(([label, status, color]) => ({
        ...{ label, color },
        values: points.map((point) => perMinute(point, status)),
      })),
    },
    {
      ...{ title: 'Backlog', times, unit: 'count' },
      series: [{ label: 'Jobs in line', color: 'info', values: backlogs }],
    },
    timing('Wait time', 'waitMs'),
    timing('Run time', 'runMs'),
  ]
}

function gapNote({ points, stepSeconds, range }: History): Content {
  // Workers may not have reported yet in the last period.
  const gaps = points.slice(0, -1).filter(({ hadWorker }) => !hadWorker).length
  return (
    gaps > 0 &&
    html`<p class="footnote">No worker reported for ${duration(gaps * stepSeconds * 1_000)} of the last ${range}, because none ran or Postgres was down. The charts are blank there.</p>`
  )
}

function hottestKeys({ hottestKeys: rows, total, range }: History, links: Links): Html {
  const label = 'Hottest keys'
  const allJobs = Object.values(total.ended).reduce((sum, count) => sum + count, 0)
  const share = (jobs: number): string =>
    (jobs / allJobs).toLocaleString('en', { style: 'percent', maximumSignificantDigits: 2 })
  return section(
    label,
    table({
      ...{ label, rows, empty: `No job has ended in the last ${range}.` },
      id: ({ key }) => key,
      columns: [
        { heading: 'Key', cell: ({ key }) => keyLink(key, links) },
        { heading: 'Jobs ended', kind: 'number', cell: ({ jobs }) => amount(jobs) },
        { heading: 'Share', kind: 'number', cell: ({ jobs }) => share(jobs) },
      ],
    }),
  )
}

function conflicts({ conflicts: rows, range }: History, links: Links): Html {
  const label = 'Mutations that conflict'
  const list = table({
    ...{ label, rows, empty: `No job has conflicted on a row in the last ${range}.` },
    id: ({ mutation }) => mutation,
    columns: [
      {
        heading: 'Mutation',
        cell: ({ mutation }) => html`<a href="${links.page('jobs', { mutation })}">${mutation}</a>`,
      },
      { heading: 'Conflicts', kind: 'number', cell: ({ count }) => amount(count) },
    ],
  })
  const meaning = html`<p class="footnote">Another transaction changed a row that these jobs used, so they ran again. That usually means that <code>key()</code> gives one row two different keys, or that something outside inturn writes the row.</p>`
  return section(label, [list, rows.length > 0 && meaning])
}

function recentFailures({ recentFailures: jobs }: Overview, links: Links): Content {
  if (!jobs?.length) return false
  const label = 'Recent failures'
  const all = html`<a class="button" href="${links.page('failures')}">All failures</a>`
  return section(label, failureTable(links, { label, jobs, empty: '' }), all)
}
