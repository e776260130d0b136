import { z } from 'zod'

/** A path such as `/orders`. The output has no slash at its end, so the root is empty. */
export const aBasePath: z.ZodType<string, string> = z
  .string()
  .regex(/^(\/(?!\.\.?(\/|$))[\w.~%@+-]+)*\/?$/, 'must be a path such as /orders')
  .transform((path) => path.replace(/\/$/, ''))
