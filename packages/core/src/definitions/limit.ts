import { z } from 'zod'
import type { Caller } from './register.ts'

/** Limits how many of a mutation's jobs run, across all workers. */
export interface Limit<Input = unknown> {
  /** The most handlers that may run at once. */
  concurrency?: number | undefined
  /** At most `max` runs start in any `perMs` milliseconds. Each retry counts as a run. */
  rate?: { max: number; perMs: number } | undefined
  /** Gives each value a limit of its own, such as one for each tenant. It must be synchronous. */
  by?(input: Input, context: { caller: Caller }): string | number | bigint
}

/** Redis holds an entry for each run that counts against a limit. */
const countSchema = z.int().min(1).max(1_000_000)

export const limitSchema: z.ZodType = z
  .strictObject({
    concurrency: countSchema.optional(),
    rate: z.strictObject({ max: countSchema, perMs: z.int32().min(1) }).optional(),
    by: z
      .custom(
        (by) => typeof by === 'function' && by.constructor.name !== 'AsyncFunction',
        'expected a function that is not async',
      )
      .optional(),
  })
  .refine(({ concurrency, rate }) => concurrency || rate, 'expected concurrency, rate or both')
