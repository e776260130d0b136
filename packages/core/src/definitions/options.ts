// The options that `mutation()`, `effect()` and a resource's `mutation()` share: their types, their
// validation and their defaults.

import { isolationLevels } from '@inturn/db'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { z } from 'zod'
import { type EventSchemas, eventTypeRule, isEventType } from './emit.ts'
import { type Limit, limitSchema } from './limit.ts'
import type { RefusalSchemas } from './outcomes.ts'
import type { Caller, Db } from './register.ts'

export const functionSchema: z.ZodType = z.custom(
  (value) => typeof value === 'function',
  'expected a function',
)

/** A duration that is no longer than a Node timer can wait. */
export const durationMsSchema: z.ZodNumber = z
  .number()
  .min(0)
  .max(2 ** 31 - 1)

/** A caller may create at most `max` jobs in any `perMs` milliseconds. */
export interface SubmitLimit {
  max: number
  perMs: number
}

/** Redis keeps an entry for each job that counts, so `max` also bounds a caller's memory there. */
export const submitLimitSchema: z.ZodType = z.strictObject({
  max: z.int().min(1).max(100_000),
  perMs: z
    .int()
    .min(1)
    .max(366 * 86_400_000, 'expected at most 366 days'),
})

export type DedupeScope = 'caller' | 'everyone'

/** The refusal code that a `dedupeScope` adds to a mutation's type. */
export type DuplicateCode<Scope> = Scope extends 'everyone' ? 'duplicate' : never

type Awaitable<Value> = Value | Promise<Value>

/** The options that every kind of mutation takes. */
export interface JobOptions<
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  ConstraintCode extends string = string,
  Events extends EventSchemas = EventSchemas,
  Internal extends boolean = boolean,
> {
  /**
   * The input's schema, which may be any Standard Schema. It receives the input as JSON, in which a
   * Date or a bigint is a string.
   */
  input: InputSchema
  /**
   * The result's schema, which must be synchronous. It parses what the handler returns, and callers
   * receive the parsed value as JSON. A result that does not fit fails the job.
   */
  output?: StandardSchemaV1
  /**
   * Every code that the handler refuses with, and a synchronous schema for its detail. Use
   * `z.undefined()` for a refusal without one. Any other refusal fails the job.
   */
  rejects?: RefusalSchemas
  /**
   * A schema for each type of event. The schemas check the events' data, and give `emit` and the
   * clients' `watch` their types.
   */
  events?: Events
  /**
   * Decides whether the caller may submit this input. Returning false answers 403. It is also
   * called for repeats.
   */
  authorize?(
    input: StandardSchemaV1.InferOutput<InputSchema>,
    context: { caller: Caller; db: Db },
  ): Awaitable<boolean>
  /**
   * Returns a natural idempotency key, such as a webhook's event id, which replaces the caller's
   * key.
   */
  dedupeBy?(input: StandardSchemaV1.InferOutput<InputSchema>): string | number
  /**
   * Chooses whose submits `dedupeBy` compares, and is required with `dedupeBy`. With `'everyone'`,
   * a repeat from another caller ends as the refusal `duplicate`, and does not show the first
   * caller's result.
   */
  dedupeScope?: DedupeScope
  /**
   * A submit with the same caller and input within this time of the first counts as a repeat. Do
   * not use it for toggles, where the same input twice is intended.
   */
  dedupeWindowMs?: number
  /**
   * Limits how many jobs of this mutation each caller may submit, across all processes. Further
   * submits get 429 `rate_limited`. Repeats do not count, and are never refused.
   */
  submitLimit?: SubmitLimit
  /** If true, only server code can submit the mutation. */
  internal?: Internal
  /** How many times a job is attempted. Defaults to 5, and to 12 for an effect. */
  maxAttempts?: number
  /**
   * The wait before the second attempt. It doubles for each later attempt. Defaults to 100, and to
   * 1 000 for an effect.
   */
  backoffMs?: number
  /** The time limit of each attempt. Defaults to 30 000. */
  timeoutMs?: number
  /**
   * With `'pause'`, a job that would fail stays first in line, and its keys are paused until an
   * operator acts.
   */
  onFailure?: 'continue' | 'pause'
  /**
   * Limits how many jobs run at once, or how many start in a period, across all workers. A job over
   * the limit keeps its place in line, holds no slot and spends no attempt.
   */
  limit?: Limit<StandardSchemaV1.InferOutput<InputSchema>>
  /** Turns constraint violations into refusals. Write it as `{ constraintName: code }`. */
  refusals?: Record<string, ConstraintCode>
  /**
   * If true, quick jobs may share a transaction, and therefore also `now()` and row locks. Defaults
   * to false for `mutation`, and to true for a resource's mutations.
   */
  groupCommit?: boolean
  /**
   * The transaction's isolation level. Defaults to repeatable read, or to serializable if the role
   * or the database asks for that. A `table` resource locks its rows as it reads them, so it uses
   * read committed in place of repeatable read.
   */
  isolation?: 'read committed' | 'repeatable read' | 'serializable'
  /** The version of the input. Raise it when the input changes shape. Defaults to 1. */
  version?: number
  /** Converts the JSON input of a job that an earlier version accepted into the current input. */
  upgrade?(input: unknown, fromVersion: number): Awaitable<StandardSchemaV1.InferInput<InputSchema>>
}

type DefaultedOption =
  | 'maxAttempts'
  | 'backoffMs'
  | 'timeoutMs'
  | 'groupCommit'
  | 'internal'
  | 'refusals'
  | 'version'
  | 'onFailure'
export type JobOptionsWithDefaults = JobOptions & Required<Pick<JobOptions, DefaultedOption>>

const aSchema = z.custom(
  (value) => '~standard' in Object(value),
  'expected a Standard Schema, such as z.object({ … })',
)

export const jobOptionShape: z.ZodRawShape = {
  input: aSchema,
  output: aSchema.optional(),
  rejects: z.record(z.string().min(1), aSchema).optional(),
  events: z
    .record(z.string().refine(isEventType), aSchema, {
      error: ({ code }) => (code === 'invalid_key' ? eventTypeRule : undefined),
    })
    .optional(),
  authorize: functionSchema.optional(),
  dedupeBy: functionSchema.optional(),
  dedupeScope: z.enum(['caller', 'everyone']).optional(),
  dedupeWindowMs: durationMsSchema.optional(),
  submitLimit: submitLimitSchema.optional(),
  internal: z.boolean().optional(),
  maxAttempts: z.int32().min(1).optional(),
  backoffMs: durationMsSchema.optional(),
  timeoutMs: durationMsSchema.min(1).optional(),
  onFailure: z.enum(['continue', 'pause']).optional(),
  limit: limitSchema.optional(),
  refusals: z.record(z.string(), z.string().min(1)).optional(),
  groupCommit: z.boolean().optional(),
  isolation: z.enum(isolationLevels).optional(),
  version: z.int32().min(1).optional(),
  upgrade: functionSchema.optional(),
  onEnd: functionSchema
    .refine(
      (value) => Object(value).constructor.name !== 'AsyncFunction',
      'must not be async. For queries or outside work, submit a follow-up',
    )
    .optional(),
}

export function withDefaults<Options extends JobOptions>(
  options: Options,
): Options & JobOptionsWithDefaults {
  checkVersion(options)
  checkDedupeScope(options)
  return {
    ...options,
    internal: options.internal ?? false,
    maxAttempts: options.maxAttempts ?? 5,
    backoffMs: options.backoffMs ?? 100,
    timeoutMs: options.timeoutMs ?? 30_000,
    onFailure: options.onFailure ?? 'continue',
    refusals: options.refusals ?? {},
    groupCommit: options.groupCommit ?? false,
    version: options.version ?? 1,
  }
}

/** Old input that happens to fit the new schema would be misread, so the author must say how to read it. */
function checkVersion({ version = 1, upgrade }: JobOptions): void {
  if (version > 1 && !upgrade) {
    throw new TypeError(
      `version: ${version} needs upgrade(input, fromVersion), for the jobs of earlier versions. If they still fit, return the input as it is.`,
    )
  }
  if (version === 1 && upgrade) {
    throw new TypeError('upgrade() would never run, since version is 1. Raise version too.')
  }
}

/**
 * `dedupeScope` has no default, because either value is wrong for some apps. `'caller'` could
 * process a webhook twice, and `'everyone'` could drop a customer's order.
 */
function checkDedupeScope({ dedupeBy, dedupeScope }: JobOptions): void {
  if (dedupeBy && !dedupeScope) {
    throw new TypeError(
      "dedupeBy needs dedupeScope. Add dedupeScope: 'everyone' if the value names one event whoever sends it, as a webhook's id does, or dedupeScope: 'caller' if each caller has values of its own.",
    )
  }
  if (dedupeScope && !dedupeBy) throw new TypeError('dedupeScope has no effect without dedupeBy.')
}
