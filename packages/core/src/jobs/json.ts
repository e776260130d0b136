import { type FieldError, limits, nameIfLostInJson } from '@inturn/client'
import { z } from 'zod'

export function fieldName(path: readonly PropertyKey[]): string {
  return z.core.toDotPath(path)
}

/** bigint and Date become strings, and nothing becomes `null`. */
export function toJson(value: unknown): string {
  const withBigints = (_: string, member: unknown): unknown =>
    typeof member === 'bigint' ? member.toString() : member
  return JSON.stringify(value, withBigints) ?? 'null'
}

/** The JSON of something that the app made. `what` names it in the error, if it has none. */
export function encodeJson(value: unknown, what: string, maxBytes: number): string {
  const fault = findJsonFault(value)
  if (fault) throw new TypeError(`${what}${fault.field && ` at ${fault.field}`} ${fault.message}.`)
  const json = toJson(value)
  if (Buffer.byteLength(json) <= maxBytes) return json
  throw new RangeError(`${what} is over the limit of ${maxBytes} bytes.`)
}

/** Postgres refuses NUL in text, and silently replaces half of a surrogate pair. */
export function findTextFault(text: string): string | undefined {
  if (text.includes('\0')) return 'holds a NUL character, which Postgres cannot store'
  if (!text.isWellFormed()) return 'holds half of a surrogate pair, which is not Unicode text'
  return undefined
}

/** The first part of a value that would not survive as JSON, or whose text `checkText` faults. */
export function findJsonFault(
  root: unknown,
  checkText: (text: string) => string | undefined = () => undefined,
): FieldError | undefined {
  const path: PropertyKey[] = []
  const message = search(root)
  return message === undefined ? undefined : { field: fieldName(path), message }

  function search(part: unknown): string | undefined {
    const value = hasToJson(part) ? part.toJSON() : part
    if (typeof value === 'string') return checkText(value)
    const lost = nameIfLostInJson(part) ?? (value === part ? undefined : nameIfLostInJson(value))
    if (lost) return `is ${lost}, which JSON cannot carry`
    if (typeof value !== 'object' || value === null) return undefined
    if (path.length >= limits.maxNesting) return `is nested deeper than ${limits.maxNesting} levels`
    for (const [name, member] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      path.push(name)
      const fault = (typeof name === 'string' ? checkText(name) : undefined) ?? search(member)
      if (fault !== undefined) return fault
      path.pop()
    }
    return undefined
  }
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  return typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON === 'function'
}
