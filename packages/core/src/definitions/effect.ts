import { checkOptions } from '@inturn/common'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { freshId } from '../jobs/identity.ts'
import type { EventSchemas } from './emit.ts'
import {
  type BaseDefinition,
  type HandlerContext,
  type MutationOf,
  type OnEndHandler,
  toMutation,
  type WithOnEnd,
} from './mutation.ts'
import {
  type DedupeScope,
  type DuplicateCode,
  functionSchema,
  type JobOptions,
  jobOptionShape,
  withDefaults,
} from './options.ts'
import type { Declaring, RefusalSchemas } from './outcomes.ts'

export type EffectContext<Events extends EventSchemas = never> = Omit<HandlerContext<Events>, 'tx'>

export interface EffectOptions<
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  Returned = unknown,
  Events extends EventSchemas = never,
  Internal extends boolean = boolean,
> extends Omit<
    JobOptions<InputSchema, never, Events, Internal>,
    'refusals' | 'groupCommit' | 'isolation'
  > {
  /**
   * Returns the job's keys. Jobs that share a key run one at a time, in order. Without a key, the
   * job waits for no other job.
   */
  key?(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[]
  /**
   * Does the work. It may run more than once for a job, so pass `job.id` to the external service as
   * an idempotency key.
   */
  run(input: StandardSchemaV1.InferOutput<InputSchema>, context: EffectContext<Events>): Returned
}

/** The members that an effect adds to a definition. */
export interface EffectHandler extends Pick<EffectOptions, 'run'> {
  effect: { keyless: boolean }
}

export type EffectDefinition = BaseDefinition & EffectHandler & { resource?: never }

const {
  refusals: _refusals,
  groupCommit: _groupCommit,
  isolation: _isolation,
  ...withoutTransaction
} = jobOptionShape
const optionShape = { ...withoutTransaction, key: functionSchema.optional(), run: functionSchema }

/**
 * Defines work outside the database. An effect holds no transaction while it runs, so it runs at
 * least once and may run again. Its outcome, events and follow-ups are stored exactly once.
 */
export function effect<
  InputSchema extends StandardSchemaV1,
  Returned,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
>(
  options: EffectOptions<InputSchema, Returned, Events, Internal> & {
    dedupeScope?: Scope
  } & Declaring<'run', Output, Rejects> &
    WithOnEnd<
      InputSchema,
      MutationOf<InputSchema, Awaited<Returned>, never, never, false, Output, Rejects>
    >,
): MutationOf<
  InputSchema,
  Awaited<Returned>,
  DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>,
  NoInfer<Output>,
  NoInfer<Rejects>
> {
  checkOptions('effect()', optionShape, options)
  if (options.events && !options.key) {
    throw new TypeError('An effect with events needs a key, since watchers find events by key.')
  }
  const { key = uniqueKey, run } = options as Pick<EffectOptions, 'key' | 'run'>
  const handler = { key, run, effect: { keyless: !options.key } }
  // With these defaults, the retries outlast an outage of the external service of about half an
  // hour.
  const { maxAttempts = 12, backoffMs = 1_000 } = options
  const common = withDefaults({ ...(options as JobOptions & OnEndHandler), maxAttempts, backoffMs })
  return toMutation({ ...common, ...handler } satisfies EffectDefinition)
}

/**
 * An effect without a key still needs one: a job is queued in a key's line, and the key's lease
 * keeps two workers from running it at once.
 */
function uniqueKey(): string {
  return `effect:${freshId()}`
}
