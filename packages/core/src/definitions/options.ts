import { z } from 'zod'
import { didYouMean } from '#client'

export const aFunction: z.ZodType = z.custom(
  (value) => typeof value === 'function',
  'expected a function',
)

/** The longest wait that a Node timer can take. */
export const aDurationMs: z.ZodNumber = z
  .number()
  .min(0)
  .max(2 ** 31 - 1)

/** For JavaScript users and typos: the type checker does not see every call. */
export function checkOptions(call: string, shape: z.ZodRawShape, options: unknown): void {
  const { error } = z.strictObject(shape).safeParse(options)
  if (!error) return
  const faults = error.issues.map(({ path, message }) =>
    path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message,
  )
  const names = Object.keys(shape)
  const guesses = error.issues
    .flatMap((issue) =>
      issue.code === 'unrecognized_keys' && !issue.path.length ? issue.keys : [],
    )
    .map((unknown) => didYouMean(unknown, names))
  throw new TypeError(
    `Wrong options for ${call} (${faults.join('; ')}).${guesses.join('')} It takes ${names.join(', ')}.`,
  )
}
