import { ProblemError } from '@inturn/client'

/** Where a watch starts. `Number` alone would take an empty value for 0, and `0x10` for 16. */
export function eventNumberOf(name: string, value: unknown): number | undefined {
  if (value === undefined) return undefined
  if (typeof value === 'string' && /^\s*\d{1,15}\s*$/.test(value)) return Number(value)
  const detail = `${name} takes one whole number: the id of the last event seen, or 0 for the start.`
  throw new ProblemError('invalid_request', detail)
}
