// Turns what `defineApp`, a handler or `connect` was given into the definition that is stored.

import { ProblemError } from '@inturn/client'
import type { NewJob, ScheduleChange, ScheduleDefinition } from '@inturn/db'
import { type App, type Definition, findDefinition } from '../definitions/app.ts'
import type { Caller, Db } from '../definitions/register.ts'
import {
  checkScheduleId,
  checkTiming,
  encodeScheduleInput,
  type ScheduleTiming,
  scheduleError,
} from '../definitions/schedule.ts'
import { prepareJob } from '../intake/prepare-job.ts'
import { anonymous, encodeCaller, parseInput } from '../jobs/encoding.ts'
import { fingerprintOf } from '../jobs/identity.ts'
import { keysOfJob } from '../jobs/keys.ts'

/** Throws a ProblemError unless `schedule` and `unschedule` may use this id. */
export function checkDynamicId(app: App, id: string): void {
  checkScheduleId(id)
  if (!app.schedules || !Object.hasOwn(app.schedules, id)) return
  const detail = `defineApp() declares the schedule ${JSON.stringify(id)}, so only a deploy can change it.`
  throw new ProblemError('invalid_request', detail)
}

type Ticked = Pick<
  NewJob,
  'mutation' | 'version' | 'inputJson' | 'callerId' | 'callerJson' | 'keys'
>

export function toScheduleDefinition(
  { mutation, version, inputJson, callerId, callerJson, keys }: Ticked,
  timing: Pick<ScheduleDefinition, 'recurrence' | 'missed'>,
): ScheduleDefinition {
  return { ...timing, mutation, version, inputJson, callerId, callerJson, keys }
}

export interface ScheduleRequest {
  id: string
  mutation: string
  input: unknown
  timing: ScheduleTiming
  caller: Caller
}

/** Validates and authorizes a schedule of `connect`, as for a submit. Throws a ProblemError. */
export async function prepareSchedule(
  app: App,
  db: Db,
  { id, mutation, input, timing, caller }: ScheduleRequest,
): Promise<ScheduleChange> {
  checkDynamicId(app, id)
  const checked = checkTiming(timing, Date.now())
  encodeScheduleInput(input)
  const job = await prepareJob(app, db, { mutation, input }, { caller, trusted: true })
  return { id, definition: toScheduleDefinition(job, checked) }
}

/** Returns the app's static schedules. Throws a TypeError if an input or its key is invalid. */
export async function staticSchedulesOf(app: App): Promise<ScheduleChange[]> {
  const declared: ScheduleChange[] = []
  for (const [id, schedule] of Object.entries(app.schedules ?? {})) {
    try {
      const { mutation } = schedule
      const definition = findDefinition(app, mutation) as Definition
      const inputJson = encodeScheduleInput(schedule.input)
      const keys = keysOfJob(
        app,
        definition,
        await parseInput(definition.input, inputJson),
        inputJson,
      )
      const timing = checkTiming(schedule, 0)
      const { version } = definition
      const hash = fingerprintOf(JSON.stringify([timing, mutation, version, JSON.parse(inputJson)]))
      const ticked = { mutation, version, inputJson, keys, ...encodeCaller(anonymous) }
      declared.push({ id, definition: { ...toScheduleDefinition(ticked, timing), hash } })
    } catch (error) {
      throw scheduleError(id, error)
    }
  }
  return declared
}
