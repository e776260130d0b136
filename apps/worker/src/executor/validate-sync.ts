import type { Definition } from '@inturn/core'

type Schema = Definition['input']
type Checked = Awaited<ReturnType<Schema['~standard']['validate']>>

/**
 * Validates where the caller cannot wait, as in `emit` and `submit`. If the schema is async, this
 * throws a TypeError with the message `ifAsync`.
 */
export function validateSync(schema: Schema, value: unknown, ifAsync: string): Checked {
  const checked = schema['~standard'].validate(value)
  if (!(checked instanceof Promise)) return checked
  // An unhandled rejection of this promise would end the process.
  checked.catch(() => {})
  throw new TypeError(ifAsync)
}
