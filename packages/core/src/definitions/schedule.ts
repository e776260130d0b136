// The options of a schedule, and their validation. The schedules of `defineApp`, of handlers and of
// `connect` share both.

import { type InputOf, limits, ProblemError, type TypedApp } from '@inturn/client'
import { checkOptions, didYouMean } from '@inturn/common'
import type { Recurrence, ScheduleDefinition } from '@inturn/db'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { encodeInput, fieldErrorsOf, findTextFault, formatFieldErrors } from '../jobs/encoding.ts'
import { nextDue } from '../schedules/recurrence.ts'

/** When a schedule's ticks are due. Give either `cron` or `everyMs`. */
export type ScheduleTiming = {
  /** Which of the ticks that an outage or a slow tick delayed are run. Defaults to all, in order. */
  missed?: 'all' | 'latest' | undefined
} & (
  | {
      /** A cron expression, such as `0 2 * * *`. A sixth field in front gives the seconds. */
      cron: string
      /** The IANA time zone of `cron`, such as `Asia/Seoul`. Defaults to UTC. */
      timeZone?: string | undefined
      everyMs?: undefined
    }
  | {
      /** The interval, of at least 1 000. The first tick is due this long after the definition. */
      everyMs: number
      cron?: undefined
      timeZone?: undefined
    }
)

/** An entry of `defineApp({ schedules })`. */
export type StaticSchedule<Defined extends TypedApp['mutations'] = TypedApp['mutations']> = {
  [Name in keyof Defined & string]: { mutation: Name; input: InputOf<Defined[Name]> }
}[keyof Defined & string] &
  ScheduleTiming

export const scheduleLimits = {
  maxIdBytes: 512,
  /** The input is copied into every tick, and the timers read hundreds of schedules at once. */
  maxInputBytes: 16 * 1024,
  minEveryMs: 1_000,
  maxCronLength: 1_000,
  maxChangesPerJob: 1_000,
  maxStaticSchedules: 1_000,
} as const

export const scheduleTimingNames: readonly string[] = ['cron', 'timeZone', 'everyMs', 'missed']

function refuse(detail: string): never {
  throw new ProblemError('invalid_request', detail)
}

const quote = (value: unknown): string => JSON.stringify(String(value).slice(0, 100))

/** Throws a ProblemError unless the id is one that a schedule can have. */
export function checkScheduleId(id: unknown): asserts id is string {
  if (typeof id !== 'string') refuse(`A schedule's id is a string, not ${typeof id}.`)
  const [bytes, max] = [Buffer.byteLength(id), scheduleLimits.maxIdBytes]
  if (bytes === 0 || bytes > max) refuse(`A schedule's id takes 1 to ${max} bytes, not ${bytes}.`)
  const fault = findTextFault(id)
  if (fault) refuse(`A schedule's id ${fault}.`)
}

/** Returns the input as the JSON text that is stored with a schedule. Throws a ProblemError. */
export function encodeScheduleInput(input: unknown): string {
  const json = encodeInput(input)
  const [bytes, max] = [Buffer.byteLength(json), scheduleLimits.maxInputBytes]
  if (bytes <= max) return json
  throw new ProblemError('too_large', `The input has ${bytes} bytes, and a schedule takes ${max}.`)
}

/**
 * Fills in a timing's defaults. Throws a ProblemError if it is invalid, or has no tick after
 * `afterMs`.
 */
export function checkTiming(
  timing: ScheduleTiming,
  afterMs: number,
): Pick<ScheduleDefinition, 'recurrence' | 'missed'> {
  const { cron, timeZone, everyMs, missed = 'all' } = timing
  if (missed !== 'all' && missed !== 'latest') {
    refuse(`missed takes 'all' or 'latest', not ${quote(missed)}.`)
  }
  if ((cron === undefined) === (everyMs === undefined)) {
    refuse('A schedule takes either cron or everyMs.')
  }
  if (cron !== undefined) return { recurrence: checkCron(cron, timeZone ?? 'UTC', afterMs), missed }
  if (timeZone !== undefined) refuse('timeZone has no effect on everyMs. Use cron for local times.')
  const [min, max] = [scheduleLimits.minEveryMs, limits.maxDurationMs]
  if (!Number.isInteger(everyMs) || everyMs < min || everyMs > max) {
    refuse(`everyMs takes a whole number from ${min} to ${max} (ten years), not ${quote(everyMs)}.`)
  }
  return { recurrence: { everyMs }, missed }
}

function checkCron(cron: unknown, timeZone: unknown, afterMs: number): Recurrence {
  // Node reads BST as Bangladesh's time, and EST as a zone without daylight saving.
  if (typeof timeZone === 'string' && /^(?!UTC|GMT)[A-Z]{3}$/i.test(timeZone)) {
    refuse(`The time zone ${quote(timeZone)} is ambiguous. Name a place, such as Europe/London.`)
  }
  if (!isTimeZone(timeZone)) {
    refuse(`The time zone ${quote(timeZone)} is unknown. Use an IANA name, such as Asia/Seoul.`)
  }
  const subject = `The cron expression ${quote(cron)}`
  // croner would take a text with a colon for a single date.
  if (typeof cron !== 'string' || !/^[\w\t *,/?#+@-]+$/.test(cron)) refuse(`${subject} is invalid.`)
  if (cron.length > scheduleLimits.maxCronLength) {
    refuse(`${subject} is longer than ${scheduleLimits.maxCronLength} characters.`)
  }
  // AWS writes the year sixth. Its daily `0 12 * * ? *` would run every hour here, at 12 past.
  const fields = cron.trim().split(/\s+/)
  if (fields.length === 6 && [fields[2], fields[4]].includes('?')) {
    refuse(
      `${subject} has ? outside its day fields. Six fields begin with the seconds, and have no year.`,
    )
  }
  const recurrence = { cron, timeZone }
  let firstMs: number | null
  try {
    firstMs = nextDue(recurrence, afterMs)
  } catch (error) {
    refuse(`${subject} is invalid: ${Object(error).message.replace(/^CronPattern: |\.$/g, '')}.`)
  }
  return firstMs === null ? refuse(`${subject} names no time to come.`) : recurrence
}

function isTimeZone(name: unknown): name is string {
  // Only some versions of Node take an offset, and every worker must be able to read the schedule.
  if (typeof name !== 'string' || !/^[A-Za-z]/.test(name)) return false
  try {
    nextDue({ cron: '* * * * *', timeZone: name }, 0)
    return true
  } catch {
    return false
  }
}

/** Runs a schedule's checks, and turns a refusal into a TypeError that names the schedule. */
export function namingSchedule<Result>(id: unknown, check: () => Result): Result {
  try {
    return check()
  } catch (error) {
    throw scheduleError(id, error)
  }
}

export function scheduleError(id: unknown, error: unknown): unknown {
  if (!(error instanceof ProblemError)) return error
  return new TypeError(`The schedule ${quote(id)} was refused. ${error.message}`)
}

/**
 * Checks the schedules of `defineApp`. It cannot wait for an async input schema, so a worker checks
 * the inputs again when it starts.
 */
export function checkStaticSchedules(
  schedules: Readonly<Record<string, StaticSchedule>>,
  inputSchemas: ReadonlyMap<string, StandardSchemaV1>,
): void {
  if (Object.keys(schedules).length > scheduleLimits.maxStaticSchedules) {
    throw new RangeError(
      `defineApp() takes ${scheduleLimits.maxStaticSchedules} schedules. Create more with schedule().`,
    )
  }
  for (const [id, schedule] of Object.entries(schedules)) {
    const names = ['mutation', 'input', ...scheduleTimingNames]
    checkOptions(`The schedule ${quote(id)}`, names, schedule)
    namingSchedule(id, () => {
      checkScheduleId(id)
      // An expression with a year must not keep the app from starting once that year has passed.
      checkTiming(schedule, 0)
      const name: unknown = schedule.mutation
      if (typeof name !== 'string') refuse('mutation takes the name of a mutation, as a string.')
      const schema =
        inputSchemas.get(name) ??
        refuse(
          `There is no mutation named ${quote(name)}.${didYouMean(name, [...inputSchemas.keys()])}`,
        )
      const parsed = schema['~standard'].validate(JSON.parse(encodeScheduleInput(schedule.input)))
      if (parsed instanceof Promise) parsed.catch(() => {})
      else if (parsed.issues) {
        refuse(
          `Its input is invalid (${formatFieldErrors(fieldErrorsOf(parsed.issues), 'input')}).`,
        )
      }
    })
  }
}
