// The list of schedules, and the page of one schedule.

import type { ScheduleQuery, ScheduleView } from '@inturn/core'
import { actionButton, filterForm, textField } from './forms.ts'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import {
  badge,
  callout,
  facts,
  jobLink,
  jsonBlock,
  pageHeading,
  paging,
  section,
  statusBadge,
  type Tone,
  tabs,
  when,
} from './parts.ts'
import { table } from './table.ts'

const schedulesPerPage = 25
/** A status filter may read every schedule, so the list updates less often than other pages. */
const refreshMs = 5_000
const statusTabs = [
  ['All', undefined],
  ['Paused', 'paused'],
  ['Stuck', 'stuck'],
] as const
const statusTones: Record<ScheduleView['status'], Tone> = {
  active: 'good',
  paused: 'bad',
  stuck: 'bad',
  finished: 'plain',
}

export const schedulesPage: Page = {
  name: 'schedules',
  label: 'Schedules',
  async render({ operator, links, query }) {
    const { prefix, status, cursor } = query as ScheduleQuery
    const limit = schedulesPerPage
    const { schedules, next } = await operator.schedules.list({ prefix, status, cursor, limit })
    const body = [
      pageHeading('Schedules', tabs(links, 'status', statusTabs)),
      filterForm(links, 'schedules', textField(links, 'prefix', 'Id starts with'), { status }),
      table({
        label: 'Schedules',
        rows: schedules,
        id: ({ id }) => id,
        empty: prefix || status || cursor ? 'No schedule matches.' : 'There are no schedules.',
        columns: [
          {
            heading: 'Schedule',
            cell: ({ id, mutation }) =>
              html`<a href="${links.page('schedule', { id })}"><code>${id}</code></a><small>${mutation}</small>`,
          },
          { heading: 'Status', cell: scheduleBadge },
          { heading: 'Timing', kind: 'short', cell: timingOf },
          { heading: 'Next tick', kind: 'short', cell: nextTickOf },
          { heading: 'Last tick', kind: 'short', cell: (schedule) => lastTickOf(schedule, links) },
          { heading: 'Actions', kind: 'actions', cell: (schedule) => buttons(schedule, links) },
        ],
      }),
      paging(links, next),
    ]
    return { title: 'Schedules', body, refreshMs }
  },
  actions: {
    async 'pause-schedule'({ operator, actor, query }) {
      const { id } = await operator.schedules.pause(query.id ?? '', actor)
      return { done: `Paused the schedule ${id}.` }
    },
    async 'resume-schedule'({ operator, actor, query }) {
      const skipMissed = query.skipMissed === 'true'
      const { id } = await operator.schedules.resume(query.id ?? '', { skipMissed }, actor)
      return {
        done: `Resumed the schedule ${id}${skipMissed ? ', without its missed ticks' : ''}.`,
      }
    },
    async 'run-schedule'({ operator, actor, query }) {
      const { id } = await operator.schedules.run(query.id ?? '', actor)
      return { done: `Asked for an extra tick of the schedule ${id}.` }
    },
  },
}

export const schedulePage: Page = {
  name: 'schedule',
  parent: 'schedules',
  async render({ operator, links, query }) {
    const schedule = await operator.schedules.get(query.id ?? '')
    const { id, mutation, version, problem, runRequestedAt, callerId } = schedule
    const origin = schedule.static ? 'Declared in defineApp()' : 'Created at run time'
    const body = html`
      ${pageHeading(html`<code>${id}</code> ${scheduleBadge(schedule)}`, buttons(schedule, links), origin)}
      ${problem && callout('bad', 'Its tick cannot become a job', problem)}
      ${runRequestedAt && callout('info', 'An extra tick is waiting', html`It was asked for ${when(runRequestedAt)}, and a worker makes it a job once the earlier ticks have ended.`)}
      ${facts({
        Mutation: html`${mutation}<small>Version ${version}</small>`,
        Timing: timingOf(schedule),
        'Next tick': nextTickOf(schedule),
        'Last tick': lastTickOf(schedule, links),
        'Missed ticks': schedule.missed === 'all' ? 'All run' : 'The latest runs',
        Caller: callerId !== '' && html`<code>${callerId}</code>`,
      })}
      ${section('Input', jsonBlock(schedule.input))}`
    return { title: `Schedule ${id}`, body }
  },
}

function scheduleBadge({ status }: ScheduleView): Html {
  return badge(status, statusTones[status])
}

const intervalUnits = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
  [1_000, 's'],
] as const

function timingOf({ cron, timeZone, everyMs }: ScheduleView): Content {
  if (everyMs === null) return html`<code>${cron}</code><small>${timeZone}</small>`
  const [size, unit] = intervalUnits.find(([size]) => everyMs % size === 0) ?? [1, 'ms']
  return `Every ${everyMs / size} ${unit}`
}

function nextTickOf({ nextDueAt, status }: ScheduleView): Content {
  if (!nextDueAt) return 'Never'
  if (status !== 'paused') return when(nextDueAt)
  return html`Not while paused<small>Due ${when(nextDueAt)}</small>`
}

function lastTickOf({ lastTick }: ScheduleView, links: Links): Content {
  if (!lastTick) return 'None'
  const { jobId, dueAt, status } = lastTick
  if (!status) return when(dueAt)
  return html`${jobLink(jobId, links, when(dueAt))} ${statusBadge({ status, dueAt: null })}`
}

function buttons({ id, status, nextDueAt }: ScheduleView, links: Links): Content {
  const query = { id }
  const run = actionButton(links, { action: 'run-schedule', query, label: 'Run now' })
  if (status !== 'paused') {
    return [run, actionButton(links, { action: 'pause-schedule', query, label: 'Pause' })]
  }
  const action = 'resume-schedule'
  const hasMissed = nextDueAt !== null && Date.parse(nextDueAt) < Date.now()
  const skip = { action, query: { id, skipMissed: 'true' }, label: 'Skip missed ticks' }
  return [
    run,
    hasMissed && actionButton(links, { ...skip, confirm: 'Resume without them' }),
    actionButton(links, { action, query, label: 'Resume', tone: 'primary' }),
  ]
}
