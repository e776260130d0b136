// Validates the filters and paging parameters of an operator's lists.

import { type JobStatus, ProblemError } from '@inturn/client'
import { type LineOrder, type LineRank, storedStatuses } from '@inturn/db'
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

const jobQuerySchema = z.strictObject({
  status: z.enum(storedStatuses).optional(),
  mutation: aText.optional(),
  key: z.string().optional(),
  cursor: z
    .string()
    .regex(/^\d{1,15}$/, badCursor)
    .transform(Number)
    .optional(),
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

const runNowSchema = z.strictObject({ until: z.iso.datetime().transform(Date.parse).optional() })

export function checkRunNowOptions(options: RunNowOptions): { until?: number | undefined } {
  return check(runNowSchema, options)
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
