import type { Definition } from '@inturn/core'

type Schema = Definition['input']
type Checked = Awaited<ReturnType<Schema['~standard']['validate']>>

/** For `emit` and `submit`, which answer at once. Throws `ifAsync` for a schema that cannot. */
export function validateAtOnce(schema: Schema, value: unknown, ifAsync: string): Checked {
  const checked = schema['~standard'].validate(value)
  if (!(checked instanceof Promise)) return checked
  // Its rejection must not end the process.
  checked.catch(() => {})
  throw new TypeError(ifAsync)
}
