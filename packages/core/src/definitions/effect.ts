import { checkOptions } from '@inturn/common'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { freshId } from '../jobs/identity.ts'
import type { EventSchemas } from './emit.ts'
import {
  type DedupeScope,
  type DuplicateCode,
  type HandlerContext,
  type JobOptions,
  jobOptionShape,
  type MutationOf,
  toMutation,
  withDefaults,
} from './mutation.ts'
import { aFunction } from './options.ts'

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
  /** Jobs that share a key run one at a time, in order. Without one, the job waits for no other. */
  key?(input: StandardSchemaV1.InferOutput<InputSchema>): string | readonly string[]
  /** May run more than once for a job: give `job.id` to the other side as an idempotency key. */
  run(input: StandardSchemaV1.InferOutput<InputSchema>, context: EffectContext<Events>): Returned
}

/** What an effect adds to a definition. */
export interface EffectHandler extends Pick<EffectOptions, 'run'> {
  effect: { keyless: boolean }
}

const {
  refusals: _refusals,
  groupCommit: _groupCommit,
  isolation: _isolation,
  ...withoutTransaction
} = jobOptionShape
const optionShape = { ...withoutTransaction, key: aFunction.optional(), run: aFunction }

/**
 * Defines work outside the database. It holds no transaction while it runs, so it runs at least
 * once. Its outcome, events and follow-ups are stored once.
 */
export function effect<
  InputSchema extends StandardSchemaV1,
  Returned,
  Events extends EventSchemas = never,
  const Internal extends boolean = false,
  const Scope extends DedupeScope = 'caller',
>(
  options: EffectOptions<InputSchema, Returned, Events, Internal> & { dedupeScope?: Scope },
): MutationOf<
  InputSchema,
  Awaited<Returned>,
  DuplicateCode<NoInfer<Scope>>,
  Events,
  NoInfer<Internal>
> {
  checkOptions('effect()', optionShape, options)
  if (options.events && !options.key) {
    throw new TypeError('An effect with events needs a key, since watchers find events by key.')
  }
  const { key = lineOfItsOwn, run } = options as Pick<EffectOptions, 'key' | 'run'>
  const handler = { key, run, effect: { keyless: !options.key } }
  // Together these outlast an outage of about half an hour on the other side.
  const { maxAttempts = 12, backoffMs = 1_000 } = options
  const settled = withDefaults({ ...options, maxAttempts, backoffMs })
  return toMutation({ ...settled, ...handler })
}

/** The line is what keeps a job, and the lease what keeps two workers off it. */
function lineOfItsOwn(): string {
  return `effect:${freshId()}`
}
