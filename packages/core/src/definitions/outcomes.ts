// The types behind the options `output` and `rejects`: what a handler may then return, and what its
// callers receive. The worker makes the same checks at run time, before a job commits.

import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { NotRefusal, Refusal } from './refusal.ts'

/** A schema for the detail of each code that a handler refuses with. */
export type RefusalSchemas = Record<string, StandardSchemaV1>

/** The declared refusals, as the handler makes them or as the schemas have parsed them. */
export type RefusalsFrom<Rejects extends RefusalSchemas, Side extends 'input' | 'output'> = {
  [Code in keyof Rejects & string]: Refusal<
    Code,
    NonNullable<Rejects[Code]['~standard']['types']>[Side]
  >
}[keyof Rejects & string]

type Allowed<Output extends StandardSchemaV1, Rejects extends RefusalSchemas> =
  | ([Output] extends [never] ? NotRefusal : AllowedResult<StandardSchemaV1.InferInput<Output>>)
  | ([Rejects] extends [never] ? Refusal : RefusalsFrom<Rejects, 'input'>)

type AllowedResult<Result> = unknown extends Result
  ? NotRefusal
  : // biome-ignore lint/suspicious/noConfusingVoidType: a handler without a return statement returns void
    Result | (undefined extends Result ? void : never)

/**
 * Infers `output` and `rejects` from a definition's options, and holds its handler to them. It asks
 * nothing of a handler that has neither.
 */
export type Declaring<
  Handler extends 'run' | 'apply',
  Output extends StandardSchemaV1,
  Rejects extends RefusalSchemas,
> = { output?: Output; rejects?: Rejects } & ([Output | Rejects] extends [never]
  ? unknown
  : Record<
      Handler,
      (...given: never[]) => Returnable<Handler, Allowed<NoInfer<Output>, NoInfer<Rejects>>>
    >)

/**
 * The last member allows nothing more. Without it, TypeScript widens a literal that an async
 * handler returns, and `'open'` would not fit an enum.
 */
type Returnable<Handler, Answer> = Handler extends 'run'
  ? Answer | PromiseLike<Answer> | (PromiseLike<Answer> & Answer)
  : Answer
