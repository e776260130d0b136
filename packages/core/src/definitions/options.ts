import { z } from 'zod'

export const aFunction: z.ZodType = z.custom(
  (value) => typeof value === 'function',
  'expected a function',
)

/** The longest wait that a Node timer can take. */
export const aDurationMs: z.ZodNumber = z
  .number()
  .min(0)
  .max(2 ** 31 - 1)
