// Validates the filters and paging parameters of an operator's lists.

import { type JobStatus, ProblemError } from '@inturn/client'
import {
  type FailureState,
  failureStates,
  type LineOrder,
  type LineRank,
  storedStatuses,
} from '@inturn/db'
import { z } from 'zod'
import { findTextFault } from '../jobs/encoding.ts'

export const defaultPageSize = 50
export const maxPageSize = 1_000

export interface Paging {
  /** The `next` of the previous page. */
  cursor?: string | undefined
  limit?: number | undefined
}

export interface JobFilter {
  status?: JobStatus | undefined
  mutation?: string | undefined
  key?: string | undefined
  /** Matches jobs that have a key which starts with this text. */
  keyPrefix?: string | undefined
  /** The id that `authenticate` returned. */
  caller?: string | undefined
  /** A job's id, or its first characters. */
  id?: string | undefined
  /**
   * An idempotency key or `dedupeBy` value that `caller` sent. Without `caller`, it finds the jobs
   * of the anonymous caller, and those with `dedupeScope: 'everyone'`.
   */
  idempotencyKey?: string | undefined
  /** The id of a group of failures. */
  errorGroup?: string | undefined
  failureState?: FailureState | undefined
}

export interface FailureQuery extends Paging {
  /** The default is `open`. */
  state?: FailureState | undefined
  mutation?: string | undefined
  errorGroup?: string | undefined
}

export type FailureGroupQuery = Omit<FailureQuery, 'cursor'>

export interface GroupChange {
  errorGroup: string
  /** Failures after this ISO 8601 time are left as they are. */
  until?: string | undefined
}

export type JobQuery = JobFilter & Paging

export interface KeyQuery extends Paging {
  /** The sort order. The default is `longest`. */
  by?: LineOrder | undefined
}

export const scheduleFilters = ['paused', 'stuck'] as const

export interface ScheduleQuery extends Paging {
  /** Lists only the schedules whose ids start with this text. */
  prefix?: string | undefined
  status?: (typeof scheduleFilters)[number] | undefined
}

export const lineOrders = ['longest', 'oldest', 'paused'] as const satisfies LineOrder[]

export const aText: z.ZodString = z
  .string()
  .min(1)
  .refine((text) => !findTextFault(text), 'expected text without NUL or lone surrogates')
export const aLimit: z.ZodType<number> = z.coerce
  .number()
  .int()
  .min(1)
  .max(maxPageSize)
  .default(defaultPageSize)
const badCursor = 'expected the `next` of an earlier page'
export const aNumberCursor: z.ZodType<number> = z
  .string()
  .regex(/^\d{1,15}$/, badCursor)
  .transform(Number)

const aTime = z.iso.datetime({ offset: true }).transform(Date.parse)
const aGroupId = z.string().regex(/^[\da-f]{16}$/, 'expected the id of a group of failures')
export const maxFailureGroups = 100

/** Tests whether a text in lower case is a job's id or its start, with or without hyphens. */
export function isIdPrefix(text: string): boolean {
  return /^[\da-f][\da-f-]{0,35}$/.test(text) && text.replaceAll('-', '').length <= 32
}

const jobFilterSchema = z.strictObject({
  status: z.enum(storedStatuses).optional(),
  mutation: aText.optional(),
  key: z.string().optional(),
  keyPrefix: aText.optional(),
  caller: aText.optional(),
  id: z
    .string()
    .trim()
    .toLowerCase()
    .refine(isIdPrefix, 'expected a job id or its first characters')
    .optional(),
  idempotencyKey: aText.optional(),
  errorGroup: aGroupId.optional(),
  failureState: z.enum(failureStates).optional(),
})

export type CheckedJobFilter = z.output<typeof jobFilterSchema>
export const jobFilterNames = Object.keys(jobFilterSchema.shape) as (keyof JobFilter)[]

const failureGroupQuerySchema = z.strictObject({
  state: z.enum(failureStates).default('open'),
  mutation: aText.optional(),
  errorGroup: aGroupId.optional(),
  limit: z.coerce.number().int().min(1).max(maxFailureGroups).default(defaultPageSize),
})

const failureQuerySchema = failureGroupQuerySchema.extend({
  cursor: z
    .string()
    .regex(/^\d{1,16}\.\d{1,15}$/, badCursor)
    .transform((cursor) => {
      const [atMicros, seq] = cursor.split('.')
      return { atMicros: Number(atMicros), seq: Number(seq) }
    })
    .optional(),
  limit: aLimit,
})

const groupChangeSchema = z.strictObject({
  errorGroup: aGroupId,
  until: aTime.optional(),
})

const searchSchema = z.strictObject({ q: aText.max(2_000) })

const jobQuerySchema = jobFilterSchema.extend({
  cursor: aNumberCursor.optional(),
  limit: aLimit,
})

const keyQuerySchema = z.strictObject({
  by: z.enum(lineOrders).default('longest'),
  cursor: z
    .string()
    .regex(/^-?\d{1,15}\.[\w-]+$/, badCursor)
    .transform(rankOf)
    .refine(({ key }) => !findTextFault(key), badCursor)
    .optional(),
  limit: aLimit,
})

const scheduleQuerySchema = z.strictObject({
  prefix: aText.optional(),
  status: z.enum(scheduleFilters).optional(),
  cursor: z
    .base64url(badCursor)
    .transform((cursor) => Buffer.from(cursor, 'base64url').toString())
    .refine((id) => !findTextFault(id), badCursor)
    .optional(),
  limit: aLimit,
})

export function checkScheduleQuery(query: ScheduleQuery): z.output<typeof scheduleQuerySchema> {
  return check(scheduleQuerySchema, query)
}

export function checkJobQuery(query: JobQuery): z.output<typeof jobQuerySchema> {
  return check(jobQuerySchema, query)
}

export interface RunNowOptions {
  /** Only a wait that lasts until this ISO 8601 time is ended. */
  until?: string | undefined
}

const runNowSchema = z.strictObject({ until: aTime.optional() })

export function checkRunNowOptions(options: RunNowOptions): { until?: number | undefined } {
  return check(runNowSchema, options)
}

export function checkJobFilter(filter: JobFilter): CheckedJobFilter {
  return check(jobFilterSchema, filter)
}

export function checkFailureQuery(query: FailureQuery): z.output<typeof failureQuerySchema> {
  return check(failureQuerySchema, query)
}

export function checkFailureGroupQuery(
  query: FailureGroupQuery,
): z.output<typeof failureGroupQuerySchema> {
  return check(failureGroupQuerySchema, query)
}

export function checkGroupChange(change: GroupChange): z.output<typeof groupChangeSchema> {
  return check(groupChangeSchema, change)
}

export function checkSearch(query: { q: string }): { q: string } {
  return check(searchSchema, query)
}

export function checkKeyQuery(query: KeyQuery): z.output<typeof keyQuerySchema> {
  return check(keyQuerySchema, query)
}

export function cursorOf({ rank, key }: LineRank): string {
  return `${rank}.${Buffer.from(key).toString('base64url')}`
}

function rankOf(cursor: string): LineRank {
  const [rank, key = ''] = cursor.split('.')
  return { rank: Number(rank), key: Buffer.from(key, 'base64url').toString() }
}

export function check<Query extends z.ZodType>(schema: Query, query: unknown): z.output<Query> {
  const { data, error } = schema.safeParse(query)
  if (!error) return data
  const errors = error.issues.map(({ path, message }) => ({ field: path.join('.'), message }))
  const faults = errors.map(({ field, message }) => (field ? `${field}: ${message}` : message))
  throw new ProblemError('invalid_request', `Wrong parameters (${faults.join('; ')}).`, { errors })
}
