// A decorator cannot change the type of its class. The decorators therefore only check their
// methods, and `AppOf` derives the callers' types from the methods' signatures.

import type { FinalJob, Sendable } from '@inturn/client'
import type {
  App,
  Declaring,
  EventSchemas,
  FollowUpOptions,
  HandlerContext,
  MutationOf,
  OnEndContext,
  RefusalSchemas,
  ScheduleContext,
  ScheduleTiming,
  SubmitFollowUp,
} from '@inturn/core'
import type { StandardSchemaV1 } from '@standard-schema/spec'

/** Submits a follow-up to a decorated method, such as `this.mail.sendReceipt`. */
export type SubmitMethod = <Input>(
  method: (input: Input, context: never) => unknown,
  input: NoInfer<Sendable<Input>>,
  options?: FollowUpOptions,
) => string

/** Creates or replaces a schedule that runs a decorated method. */
export type ScheduleMethod = <Input>(
  id: string,
  method: (input: Input, context: never) => unknown,
  input: NoInfer<Sendable<Input>>,
  timing: ScheduleTiming,
) => void

/** The second argument of a `@Mutation` method. */
export interface MutationMethodContext<Events extends EventSchemas = never>
  extends Omit<HandlerContext<Events>, 'submit' | 'schedule'> {
  submit: SubmitFollowUp & SubmitMethod
  schedule: ScheduleContext['schedule'] & ScheduleMethod
}

/** The second argument of an `@Effect` method. */
export type EffectMethodContext<Events extends EventSchemas = never> = Omit<
  MutationMethodContext<Events>,
  'tx'
>

/** The decorators' option `onEnd`, whose `submit` also takes a decorated method. */
export interface MethodOnEnd<Input> {
  onEnd?(
    job: FinalJob,
    context: Omit<OnEndContext<Input>, 'submit'> & { submit: SubmitFollowUp & SubmitMethod },
  ): void
}

/** A method whose results fit `output`, and whose refusals fit `rejects`. */
type DeclaredMethod<Output extends StandardSchemaV1, Rejects extends RefusalSchemas> =
  Declaring<'run', Output, Rejects> extends { run: infer Method } ? Method : unknown

/**
 * What `Mutation()` and `Effect()` return. It accepts a method that takes the schema's output, and
 * returns what `output` and `rejects` allow.
 */
export interface HandlerDecorator<
  InputSchema extends StandardSchemaV1,
  Context,
  Code,
  Events extends EventSchemas,
  Internal extends boolean,
  Output extends StandardSchemaV1 = never,
  Rejects extends RefusalSchemas = never,
> {
  <
    Method extends ((
      input: StandardSchemaV1.InferOutput<InputSchema>,
      context: Context,
    ) => unknown) &
      DeclaredMethod<Output, Rejects>,
  >(
    target: object,
    name: string,
    descriptor: TypedPropertyDescriptor<Method>,
  ): void
  /** This member only carries types to `AppOf`. It is never set at run time. */
  readonly '~types'?: {
    input: InputSchema
    code: Code
    events: Events
    internal: Internal
    output: Output
    rejects: Rejects
  }
}

type AnyMethod = (input: never, context: never) => unknown

type MutationOfMethod<Method, Decorator> = Method extends (
  input: infer Input,
  context: never,
) => infer Returned
  ? Decorator extends {
      readonly '~types'?: {
        input: infer InputSchema extends StandardSchemaV1
        code: infer Code
        events: infer Events extends EventSchemas
        internal: infer Internal extends boolean
        output: infer Output extends StandardSchemaV1
        rejects: infer Rejects extends RefusalSchemas
      }
    }
    ? MutationOf<InputSchema, Awaited<Returned>, Code, Events, Internal, Output, Rejects>
    : MutationOf<StandardSchemaV1<Input>, Awaited<Returned>, never, never, false>
  : never

/**
 * The type of an app whose handlers are methods, as in `AppOf<{ sell: Stock['sell'] }>`. Use it
 * with `Inturn` or `createClient`. `Decorators` optionally gives the type of a method's decorator,
 * which adds what only the options know: the schema's input, `output`, `rejects`, `refusals`,
 * `events` and `internal`.
 */
export type AppOf<
  Methods extends { [Name in keyof Methods]: AnyMethod },
  Decorators extends { [Name in keyof Methods]?: object } = Record<never, never>,
> = App<{
  [Name in keyof Methods & string]: MutationOfMethod<
    Methods[Name],
    Name extends keyof Decorators ? Decorators[Name] : undefined
  >
}>
