// Defines `mutation()`, the context that a handler receives, and the `Mutation` value that all
// three kinds of definition return. Their shared options are in options.ts.

import type { AsJson, FinalJob, InputOf, JobError, OutcomeOf, Sendable } from '@inturn/client'
import { checkOptions } from '@inturn/common'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Emit, EventSchemas, EventsFrom } from './emit.ts'
import {
  type DedupeScope,
  type DuplicateCode,
  functionSchema,
  type JobOptions,
  type JobOptionsWithDefaults,
  jobOptionShape,
  withDefaults,
} from './options.ts'
import type { Declaring, RefusalSchemas, RefusalsFrom } from './outcomes.ts'
import type { Refusal } from './refusal.ts'
import type { Caller, Transaction } from './register.ts'
import type { ScheduleTiming } from './schedule.ts'

export interface FollowUpOptions {
  /** The follow-up joins its lines this long after the commit. */
  delayMs?: number | undefined
  /** The follow-up joins its lines at this time. Text must be an RFC 3339 time with an offset. */
  runAt?: Date | string | undefined
}

/**
 * Submits a follow-up job, and returns its id. The follow-up exists only if the current job
 * commits. It inherits the caller, and skips `authorize`, `dedupeWindowMs` and the backlog limit.
 */
export type SubmitFollowUp = <Defined extends Mutation>(
  definition: Defined,
  input: InputOf<Defined>,
  options?: FollowUpOptions,
) => string

/** The functions with which a handler changes schedules. The changes commit with its job. */
export interface ScheduleContext {
  /**
   * Creates a schedule, or replaces the one with this id. Its ticks run as the job's caller, and
   * skip `authorize`.
   */
  schedule<Defined extends Mutation>(
    id: string,
    definition: Defined,
    input: InputOf<Defined>,
    timing: ScheduleTiming,
  ): void
  /** Removes a schedule, if it exists. A tick that is already a job still runs. */
  unschedule(id: string): void
}

/** The job that a handler is applying. */
export interface JobInfo {
  /**
   * The id is the same in every attempt. When an operator retries an effect, it is the original
   * job's id.
   */
  id: string
  /** The number of this attempt, starting at 1. */
  attempt: number
  caller: Caller
  acceptedAt: Date
  /**
   * When the job was due, however late it runs: the time of a schedule's tick, the end of a delay,
   * or else `acceptedAt`.
   */
  dueAt: Date
}

/** The second argument of `run`. */
export interface HandlerContext<Events extends EventSchemas = never> extends ScheduleContext {
  /** The job's transaction. It closes when the job ends, and refuses any later query. */
  tx: Transaction
  /** This signal aborts on a timeout, a lost lease or a forced shutdown. */
  signal: AbortSignal
  job: JobInfo
  emit: Emit<Events>
  submit: SubmitFollowUp
}

/** The second argument of `onEnd`. */
export interface OnEndContext<Input = unknown> {
  /** The job's input, upgraded and parsed as it is for the handler. */
  input: Input
  caller: Caller
  /** The `job.dueAt` that the handler is given, such as the time of a schedule's tick. */
  dueAt: Date
  /** The id of the failed job that an operator retried with this one. */
  retryOf: string | undefined
  /** Submits a follow-up. It is stored exactly once, even if `onEnd` runs twice. */
  submit: SubmitFollowUp
}

/** The result is ignored. The type allows what `submit` returns, and rules out a promise. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function without a return statement returns void
type NotAsync = void | string | false

export interface OnEndHandler<Input = unknown, Ended = FinalJob> {
  /**
   * Submits follow-ups once a job has ended, whatever ended it. It must be synchronous, and may run
   * more than once. Write it after the handler, from which TypeScript infers the job's result.
   */
  onEnd?(job: Ended, context: OnEndContext<Input>): NotAsync
}

/** Adds `onEnd` to the options of the mutation that they define. */
export type WithOnEnd<
  InputSchema extends StandardSchemaV1,
  Defined extends Mutation,
> = OnEndHandler<NoInfer<StandardSchemaV1.InferOutput<InputSchema>>, NoInfer<OutcomeOf<Defined>>>

export interface MutationOptions<
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  Returned = unknown,
  ConstraintCode extends string = string,
  Events extends EventSchemas = never,
  Internal extends boolean = boolean,
> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
  /**
   * Returns the keys of the resources that the job changes. Jobs that share a key run one at a
   * time, in order.
   */
  key(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[]
  /**
   * Applies the job. Return a result to commit, return `reject(…)` to refuse, or throw to retry.
   */
  run(input: StandardSchemaV1.InferOutput<InputSchema>, context: HandlerContext<Events>): Returned
}

/** The members that the definitions of mutations, resource mutations and effects all have. */
export type BaseDefinition = JobOptionsWithDefaults & Pick<MutationOptions, 'key'> & OnEndHandler

export type PlainDefinition = BaseDefinition &
  Pick<MutationOptions, 'run'> & { resource?: never; effect?: never }

/**
 * The value that `mutation`, `effect` and a resource's `mutation` return. List it in `defineApp`.
 */
export interface Mutation<
  Input = unknown,
  Result = unknown,
  Refused = unknown,
  Emits = unknown,
  Internal extends boolean = boolean,
> {
  readonly kind: 'mutation'
  /** This member only carries types to clients. It is never set at run time. */
  readonly '~types'?: {
    input: Input
    result: Result
    refused: Refused
    event: Emits
    internal: Internal
  }
}

/**
 * Wraps a definition as the value that an app lists. The public type omits the definition, so that
 * inturn's internals stay out of users' types.
 */
export function toMutation<Typed extends Mutation, Defined extends BaseDefinition>(
  definition: Defined,
): Typed {
  const mutation = { kind: 'mutation', '~definition': definition } as const
  return mutation as Mutation as Typed
}

export function isMutation(value: unknown): value is Mutation {
  return '~definition' in Object(value)
}

type AsJobError<Returned> =
  Returned extends Refusal<infer Code, infer Detail>
    ? JobError<Code, Detail extends void ? undefined : AsJson<Detail>>
    : never

/**
 * The type that is inferred for a definition. It is exported so that a project that emits
 * declarations can name it. `BuiltIn` is a refusal that inturn makes without calling the handler.
 */
export type MutationOf<
  InputSchema extends StandardSchemaV1,
  Returned,
  ConstraintCode,
  Events extends EventSchemas,
  Internal extends boolean,
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
  BuiltIn = never,
> = Mutation<
  Sendable<StandardSchemaV1.InferInput<InputSchema>>,
  AsJson<
    [Output] extends [never] ? Exclude<Returned, Refusal> : StandardSchemaV1.InferOutput<Output>
  >,
  AsJobError<
    | ([Rejects] extends [never] ? Returned : RefusalsFrom<Rejects, 'output'>)
    | (ConstraintCode extends string ? Refusal<ConstraintCode, undefined> : never)
    | BuiltIn
  >,
  EventsFrom<Events>,
  Internal
>

/** Defines a mutation whose handler runs any code in a drizzle transaction. */
export function mutation<
  InputSchema extends StandardSchemaV1,
  Returned,
  const ConstraintCode extends string = never,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
>(
  options: MutationOptions<InputSchema, Returned, ConstraintCode, Events, Internal> & {
    dedupeScope?: Scope
  } & Declaring<'run', Output, Rejects> &
    WithOnEnd<
      InputSchema,
      MutationOf<InputSchema, Awaited<Returned>, ConstraintCode, never, false, Output, Rejects>
    >,
): MutationOf<
  InputSchema,
  Awaited<Returned>,
  ConstraintCode | DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>,
  NoInfer<Output>,
  NoInfer<Rejects>
> {
  checkOptions(
    'mutation()',
    { ...jobOptionShape, key: functionSchema, run: functionSchema },
    options,
  )
  return toMutation(withDefaults(options) as PlainDefinition)
}
