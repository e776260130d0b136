import type { ScheduleQuery, ScheduleView } from '@inturn/core'
import type { Action } from './session.ts'
import { facts, moreRemark, paragraphs, printableJson, table } from './text.ts'

export const listSchedules: Action = async (session, _, { prefix, status, limit, cursor }) => {
  const operator = await session.operator()
  const page = await operator.schedules.list({ prefix, status, limit, cursor } as ScheduleQuery)
  const { schedules, next } = page
  return {
    value: page,
    text: () => (schedules.length > 0 ? scheduleTable(schedules) : ''),
    remark: moreRemark(next) ?? (schedules.length > 0 ? undefined : 'No schedule matches.'),
  }
}

function scheduleTable(schedules: ScheduleView[]): string {
  const rows = schedules.map((schedule) => [
    schedule.id,
    schedule.status,
    schedule.mutation,
    schedule.nextDueAt?.replace(/\.\d+/, ''),
    schedule.lastTick?.status,
    timingOf(schedule),
  ])
  return table([['ID', 'STATUS', 'MUTATION', 'NEXT', 'LAST', 'WHEN'], ...rows])
}

function timingOf({ cron, timeZone, everyMs }: ScheduleView): string {
  return cron === null ? `every ${everyMs} ms` : `${cron} (${timeZone})`
}

function onSchedule(act: 'get' | 'pause' | 'run'): Action {
  return async (session, [id]) => {
    const { schedules } = await session.operator()
    return { value: await schedules[act](id as string, session.actor), text: describeSchedule }
  }
}

export const showSchedule: Action = onSchedule('get')
export const pauseSchedule: Action = onSchedule('pause')
export const runSchedule: Action = onSchedule('run')

export const resumeSchedule: Action = async (session, [id], { skipMissed }) => {
  const { schedules } = await session.operator()
  const value = await schedules.resume(id as string, { skipMissed }, session.actor)
  return { value, text: describeSchedule }
}

export const removeSchedule: Action = async (session, [id]) => {
  const { schedules } = await session.operator()
  return {
    value: await schedules.remove(id as string, session.actor),
    text: () => 'Removed the schedule.',
  }
}

function describeSchedule(schedule: ScheduleView): string {
  const { lastTick } = schedule
  return paragraphs(
    facts({
      Schedule: schedule.id,
      Status: schedule.status,
      Problem: schedule.problem,
      Static: schedule.static ? 'yes' : 'no',
      Mutation: `${schedule.mutation}, version ${schedule.version}`,
      Caller: schedule.callerId || 'anonymous',
      When: timingOf(schedule),
      Missed: schedule.missed,
      'Next due': schedule.nextDueAt,
      'Run requested': schedule.runRequestedAt,
      'Last tick':
        lastTick && `${lastTick.jobId}, due ${lastTick.dueAt}, ${lastTick.status ?? 'pruned'}`,
    }),
    `Input\n${printableJson(schedule.input)}`,
  )
}
