import { ProblemError } from '@inturn/client'
import { type Operator, type ScheduleQuery, scheduleFilters } from '@inturn/core'
import type { FastifyInstance } from 'fastify'
import { z } from 'zod'
import { response } from '../openapi/components.ts'
import { documented, type Operation } from '../openapi/operations.ts'
import { adminSchedule } from '../openapi/schemas.ts'
import { actorOf } from './actor.ts'
import { currentState, operation, pageOf, paging, queryParameter } from './operator-routes.ts'

// These routes use a wildcard, because an id may be long and may hold slashes.
type OfSchedule = { Params: { '*': string }; Querystring: Record<string, unknown> }

const idParameter = { name: 'id', in: 'path', required: true, schema: { type: 'string' } }

function scheduleOperation(
  name: string,
  summary: string,
  suffix = '',
  { parameters = [] as object[], responses = currentState(adminSchedule) as object } = {},
): Operation {
  return {
    ...operation(name, summary, [idParameter, ...parameters], responses),
    path: `/admin/schedules/{id}${suffix}`,
  }
}

const listSchedules = documented(
  operation(
    'ListSchedules',
    'List schedules by id',
    [
      queryParameter('prefix', { type: 'string' }),
      queryParameter('status', { type: 'string', enum: scheduleFilters }),
      ...paging,
    ],
    pageOf({ schedules: z.array(adminSchedule) }),
  ),
)
const getSchedule = documented(scheduleOperation('GetSchedule', 'Read a schedule'))
const removeSchedule = documented(
  scheduleOperation('RemoveSchedule', 'Remove a schedule that is not static', '', {
    responses: { 200: response('The schedule as it was.', adminSchedule) },
  }),
)
const changeSchedule = documented([
  scheduleOperation('PauseSchedule', 'Pause a schedule', '/pause'),
  scheduleOperation('ResumeSchedule', 'Resume a schedule', '/resume', {
    parameters: [
      {
        ...queryParameter('skipMissed', { type: 'boolean', default: false }),
        description: 'If true, the ticks that are overdue never run.',
      },
    ],
  }),
  scheduleOperation('RunSchedule', 'Run one extra tick, after any pending one', '/run'),
])

export async function scheduleRoutes(
  server: FastifyInstance,
  { operator: { schedules } }: { operator: Operator },
): Promise<void> {
  server.get<{ Querystring: ScheduleQuery }>('/schedules', listSchedules, ({ query }) =>
    schedules.list(query),
  )
  server.get<OfSchedule>('/schedules/*', getSchedule, ({ params }) => schedules.get(params['*']))
  server.delete<OfSchedule>('/schedules/*', removeSchedule, (request) =>
    schedules.remove(request.params['*'], actorOf(request, 'api')),
  )
  server.post<OfSchedule>('/schedules/*', changeSchedule, async (request) => {
    const { params, query } = request
    const by = actorOf(request, 'api')
    const [, id, action] = /^(.*)\/(pause|resume|run)$/s.exec(params['*']) ?? []
    if (id === undefined) {
      const detail = 'To change a schedule, POST to /admin/schedules/{id}/pause, /resume or /run.'
      throw new ProblemError('not_found', detail)
    }
    if (action !== 'resume') return await schedules[action as 'pause' | 'run'](id, by)
    // A misspelt parameter would otherwise run all the ticks that it was meant to skip.
    const { skipMissed = 'false', ...others } = query
    if ((skipMissed !== 'true' && skipMissed !== 'false') || Object.keys(others).length > 0) {
      const detail = 'The only parameter here is skipMissed, which takes true or false.'
      throw new ProblemError('invalid_request', detail)
    }
    return await schedules.resume(id, { skipMissed: skipMissed === 'true' }, by)
  })
}
