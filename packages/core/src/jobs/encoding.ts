// Converts inputs, callers and results to the JSON text that is stored with a job. A value that
// JSON or Postgres would silently change is refused, and so is one that is too large.

import { type FieldError, limits, nameIfLostInJson, ProblemError } from '@inturn/client'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { z } from 'zod'
import type { Caller } from '../definitions/register.ts'

const maxListedErrors = 100
const maxDetailedErrors = 5

/** Returns the input as the JSON text that is stored with the job. Throws a ProblemError. */
export function encodeInput(input: unknown): string {
  const fault = findJsonError(input, findTextFault)
  if (fault) throw invalidInput([fault])
  const json = toJson(input)
  const bytes = Buffer.byteLength(json)
  if (bytes > limits.maxInputBytes) {
    const detail = `The input has ${bytes} bytes, and the limit is ${limits.maxInputBytes}.`
    throw new ProblemError('too_large', detail)
  }
  return json
}

/** Both the API and the worker parse the stored text, so that they see the same value. */
export async function parseInput(schema: StandardSchemaV1, inputJson: string): Promise<unknown> {
  const parsed = await schema['~standard'].validate(JSON.parse(inputJson))
  if (!parsed.issues) return parsed.value
  throw invalidInput(fieldErrorsOf(parsed.issues))
}

export function fieldErrorsOf(issues: readonly StandardSchemaV1.Issue[]): FieldError[] {
  return issues.slice(0, maxListedErrors).map(({ path = [], message }) => ({
    field: fieldName(Array.from(path, (step) => (typeof step === 'object' ? step.key : step))),
    message,
  }))
}

export function formatFieldErrors(errors: readonly FieldError[], whole: string): string {
  return errors
    .slice(0, maxDetailedErrors)
    .map(({ field, message }) => `${field || whole}: ${message}`)
    .join('; ')
}

function invalidInput(errors: FieldError[]): ProblemError {
  return new ProblemError('invalid_input', formatFieldErrors(errors, 'input'), { errors })
}

/** No authenticated caller can have this id, so none can read the anonymous caller's jobs. */
export const anonymous: Caller = Object.freeze({ id: '' })

export interface StoredCaller {
  callerId: string
  callerJson: string
}

const storedAnonymous: StoredCaller = { callerId: '', callerJson: JSON.stringify(anonymous) }

/**
 * Throws a plain error instead of a ProblemError, because a bad caller is the app's mistake and not
 * the client's.
 */
export function encodeCaller(caller: Caller): StoredCaller {
  if (caller === anonymous) return storedAnonymous
  const id: unknown = caller.id
  const usable = typeof id === 'string' ? id !== '' && !findTextFault(id) : Number.isSafeInteger(id)
  if (!usable) {
    throw new TypeError("A caller needs an id, as in { id: 'user-7' }: a whole number, or text.")
  }
  const callerJson = toJson(caller)
  if (Buffer.byteLength(callerJson) > limits.maxCallerBytes) {
    throw new RangeError(
      `A caller is stored with each job. Keep it to ${limits.maxCallerBytes} bytes.`,
    )
  }
  return { callerId: String(id), callerJson }
}

export function fieldName(path: readonly PropertyKey[]): string {
  return z.core.toDotPath(path)
}

/** Encodes a value as JSON. Bigints and Dates become strings, and `undefined` becomes `null`. */
export function toJson(value: unknown): string {
  return JSON.stringify(value, withBigints) ?? 'null'
}

function withBigints(_: string, member: unknown): unknown {
  return typeof member === 'bigint' ? member.toString() : member
}

/**
 * Encodes a value that the app produced, such as a result. If it cannot be encoded, the error calls
 * it `what`.
 */
export function encodeJson(value: unknown, what: string, maxBytes: number): string {
  const fault = findJsonError(value)
  if (fault) throw new TypeError(`${what}${fault.field && ` at ${fault.field}`} ${fault.message}.`)
  const json = toJson(value)
  if (Buffer.byteLength(json) <= maxBytes) return json
  throw new RangeError(`${what} is over the limit of ${maxBytes} bytes.`)
}

/**
 * Describes why Postgres cannot store a text. Postgres refuses NUL, and silently replaces half of a
 * surrogate pair.
 */
export function findTextFault(text: string): string | undefined {
  if (text.includes('\0')) return 'holds a NUL character, which Postgres cannot store'
  if (!text.isWellFormed()) return 'holds half of a surrogate pair, which is not Unicode text'
  return undefined
}

/** Returns the first part of a value that JSON would change, or whose text fails `checkText`. */
export function findJsonError(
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
