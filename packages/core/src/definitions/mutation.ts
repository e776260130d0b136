import type { AsJson, JobError, Sendable } from '@inturn/client'
import { checkOptions } from '@inturn/common'
import { isolationLevels } from '@inturn/db'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { z } from 'zod'
import type { EffectHandler } from './effect.ts'
import {
  type Emit,
  type EventSchemas,
  type EventsFrom,
  eventTypeRule,
  isEventType,
} from './emit.ts'
import type { SubmitFollowUp } from './follow-up.ts'
import { aDurationMs, aFunction } from './options.ts'
import type { Refusal } from './refusal.ts'
import type { Caller, Db, Transaction } from './register.ts'
import type { ResourceHandler } from './resource.ts'

/** The job that a handler is applying. */
export interface JobInfo {
  /** The same in every attempt. In an operator's retry of an effect, it is the first job's id. */
  id: string
  /** Counts from 1. */
  attempt: number
  caller: Caller
  acceptedAt: Date
}

/** The second argument of `run`. */
export interface HandlerContext<Events extends EventSchemas = never> {
  /** Closes when the job ends: a query that comes later is refused. */
  tx: Transaction
  /** Aborts on a timeout, a lost lease or a forced shutdown. */
  signal: AbortSignal
  job: JobInfo
  emit: Emit<Events>
  submit: SubmitFollowUp
}

export type DedupeScope = 'caller' | 'everyone'

/** The refusal that a scope adds to a mutation. */
export type DuplicateCode<Scope> = Scope extends 'everyone' ? 'duplicate' : never

type Awaitable<Value> = Value | Promise<Value>

/** What every kind of mutation takes. */
export interface JobOptions<
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  ConstraintCode extends string = string,
  Events extends EventSchemas = EventSchemas,
  Internal extends boolean = boolean,
> {
  /** Any Standard Schema. It gets the input as JSON, in which a Date or a bigint is a string. */
  input: InputSchema
  /** A schema for each type of event. It types `emit` and clients' `watch`, and checks the data. */
  events?: Events
  /** False answers 403. Repeats are checked too. */
  authorize?(
    input: StandardSchemaV1.InferOutput<InputSchema>,
    context: { caller: Caller; db: Db },
  ): Awaitable<boolean>
  /** A natural idempotency key, such as a webhook's event id. It replaces the caller's. */
  dedupeBy?(input: StandardSchemaV1.InferOutput<InputSchema>): string | number
  /**
   * Whose submits `dedupeBy` compares, and required with it. With `'everyone'`, another caller's repeat
   * ends as the refusal `duplicate`, and does not show the first caller's result.
   */
  dedupeScope?: DedupeScope
  /** The same caller and input within this time of the first is a repeat. Not for toggles. */
  dedupeWindowMs?: number
  /** Reachable only from server code. */
  internal?: Internal
  /** Defaults to 5, and to 12 for an effect. */
  maxAttempts?: number
  /** The wait before the second attempt, which doubles each time. Defaults to 100, and to 1 000 for an effect. */
  backoffMs?: number
  /** For each attempt. Defaults to 30 000. */
  timeoutMs?: number
  /** With `'pause'`, a job that would fail stays first in line, and its keys wait for an operator. */
  onFailure?: 'continue' | 'pause'
  /** Makes a violated constraint a refusal: `{ constraintName: code }`. */
  refusals?: Record<string, ConstraintCode>
  /**
   * True lets quick jobs share a transaction, and with it `now()` and row locks. Defaults to false
   * for `mutation`, and to true for a resource's mutations.
   */
  groupCommit?: boolean
  /**
   * Defaults to repeatable read, or to serializable if the role or the database asks for that. A
   * `table` resource locks its rows as it reads them, and so uses read committed for repeatable read.
   */
  isolation?: 'read committed' | 'repeatable read' | 'serializable'
  /** Raise it when the input changes shape. Defaults to 1. */
  version?: number
  /** Gives today's input for the JSON of a job that an earlier version accepted. */
  upgrade?(input: unknown, fromVersion: number): Awaitable<StandardSchemaV1.InferInput<InputSchema>>
}

export interface MutationOptions<
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  Returned = unknown,
  ConstraintCode extends string = string,
  Events extends EventSchemas = never,
  Internal extends boolean = boolean,
> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
  /** The resources that the job changes. Jobs that share a key run one at a time, in order. */
  key(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[]
  /** Return a result to commit, return `reject(…)` to refuse, or throw to try again. */
  run(input: StandardSchemaV1.InferOutput<InputSchema>, context: HandlerContext<Events>): Returned
}

type Defaulted =
  | 'maxAttempts'
  | 'backoffMs'
  | 'timeoutMs'
  | 'groupCommit'
  | 'internal'
  | 'refusals'
  | 'version'
  | 'onFailure'
type Settled = JobOptions & Required<Pick<JobOptions, Defaulted>>
type Keyed = Settled & Pick<MutationOptions, 'key'>

export type PlainDefinition = Keyed &
  Pick<MutationOptions, 'run'> & { resource?: never; effect?: never }
export type ResourceDefinition = Keyed & ResourceHandler & { effect?: never }
export type EffectDefinition = Keyed & EffectHandler & { resource?: never }

/** A mutation as the API and the workers see it: defaults filled in, types erased. */
export type Definition = PlainDefinition | ResourceDefinition | EffectDefinition

/** What `mutation`, `effect` and a resource's `mutation` give. List it in `defineApp`. */
export interface Mutation<
  Input = unknown,
  Result = unknown,
  Refused = unknown,
  Emits = unknown,
  Internal extends boolean = boolean,
> {
  readonly kind: 'mutation'
  /** Carries types to clients, and is never set. */
  readonly '~types'?: {
    input: Input
    result: Result
    refused: Refused
    event: Emits
    internal: Internal
  }
}

/** The public type leaves the definition out, so that inturn's internals stay out of users' types. */
interface DefinedMutation extends Mutation {
  readonly '~definition': Definition
}

/** Wraps a definition as the value that an app lists. */
export function toMutation<Typed extends Mutation>(definition: Definition): Typed {
  const mutation: DefinedMutation = { kind: 'mutation', '~definition': definition }
  return mutation as Mutation as Typed
}

export function isMutation(value: unknown): value is Mutation {
  return '~definition' in Object(value)
}

export function definitionOf(mutation: Mutation): Definition {
  return (mutation as DefinedMutation)['~definition']
}

type AsJobError<Returned> =
  Returned extends Refusal<infer Code, infer Detail>
    ? JobError<Code, Detail extends undefined ? undefined : AsJson<Detail>>
    : never

/** What a definition infers. Exported so that a project that emits declarations can name it. */
export type MutationOf<
  InputSchema extends StandardSchemaV1,
  Returned,
  ConstraintCode,
  Events extends EventSchemas,
  Internal extends boolean,
> = Mutation<
  Sendable<StandardSchemaV1.InferInput<InputSchema>>,
  AsJson<Exclude<Returned, Refusal>>,
  AsJobError<
    Returned | (ConstraintCode extends string ? Refusal<ConstraintCode, undefined> : never)
  >,
  EventsFrom<Events>,
  Internal
>

const aSchema = z.custom(
  (value) => '~standard' in Object(value),
  'expected a Standard Schema, such as z.object({ … })',
)

export const jobOptionShape: z.ZodRawShape = {
  input: aSchema,
  events: z
    .record(z.string().refine(isEventType), aSchema, {
      error: ({ code }) => (code === 'invalid_key' ? eventTypeRule : undefined),
    })
    .optional(),
  authorize: aFunction.optional(),
  dedupeBy: aFunction.optional(),
  dedupeScope: z.enum(['caller', 'everyone']).optional(),
  dedupeWindowMs: aDurationMs.optional(),
  internal: z.boolean().optional(),
  maxAttempts: z.int32().min(1).optional(),
  backoffMs: aDurationMs.optional(),
  timeoutMs: aDurationMs.min(1).optional(),
  onFailure: z.enum(['continue', 'pause']).optional(),
  refusals: z.record(z.string(), z.string().min(1)).optional(),
  groupCommit: z.boolean().optional(),
  isolation: z.enum(isolationLevels).optional(),
  version: z.int32().min(1).optional(),
  upgrade: aFunction.optional(),
}

/** Defines a change that runs as any code, in a drizzle transaction. */
export function mutation<
  InputSchema extends StandardSchemaV1,
  Returned,
  const ConstraintCode extends string = never,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
>(
  options: MutationOptions<InputSchema, Returned, ConstraintCode, Events, Internal> & {
    dedupeScope?: Scope
  },
): MutationOf<
  InputSchema,
  Awaited<Returned>,
  ConstraintCode | DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>
> {
  checkOptions('mutation()', { ...jobOptionShape, key: aFunction, run: aFunction }, options)
  return toMutation(withDefaults(options) as PlainDefinition)
}

export function withDefaults<Options extends JobOptions>(options: Options): Options & Settled {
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

/** Either default would be wrong for some apps: it would pay a webhook twice, or drop a customer's order. */
function checkDedupeScope({ dedupeBy, dedupeScope }: JobOptions): void {
  if (dedupeBy && !dedupeScope) {
    throw new TypeError(
      "dedupeBy needs dedupeScope. Add dedupeScope: 'everyone' if the value names one event whoever sends it, as a webhook's id does, or dedupeScope: 'caller' if each caller has values of its own.",
    )
  }
  if (dedupeScope && !dedupeBy) throw new TypeError('dedupeScope has no effect without dedupeBy.')
}
