// A template string turns a missing value into text, as in `account:undefined`. A job with such a
// key would not wait for the other jobs on its row, so it is refused.
import { ProblemError } from '@inturn/client'

/** What JavaScript prints in place of an id, and the likely cause of each. */
const causes = new Map([
  ['undefined', 'reads a field that the input lacks, or whose name is misspelled'],
  ['null', 'reads a field that is null'],
  ['NaN', 'calculates with a field that is missing or is not a number'],
  ['[object Object]', 'uses an object in place of its id'],
])

/** This matches those texts where a separator or an end of the text stands on both sides. */
const wholeParts =
  /(?<![^\s:/.|,;#@=_-])(?:undefined|null|NaN|\[object Object\])(?![^\s:/.|,;#@=_-])/g

/**
 * Throws a ProblemError if a part of a key stands for a missing value. It looks at the input as
 * it was sent, because a schema that coerces turns a missing value into the same text.
 */
export function checkNoMissingValue(keys: readonly string[], inputJson: string): void {
  for (const part of partsOf(keys.join(':'))) {
    if (!holdsText(JSON.parse(inputJson), part)) throw missingValueProblem(part)
  }
}

/** Throws a ProblemError if a resource's `on` gave a missing value or an object as an id. */
export function checkIdIsPresent(id: unknown): void {
  if (id === undefined || id === null) throw missingValueProblem(String(id))
  // JSON can carry a member named toString, so String() could throw here.
  const printed = Object.prototype.toString.call(id)
  if (causes.has(printed)) throw missingValueProblem(printed)
}

function missingValueProblem(part: string): ProblemError {
  const detail = `A key made from the input has "${part}" as a part. Most likely key() or on() ${causes.get(part)}.`
  return new ProblemError('invalid_key', detail)
}

function partsOf(text: string): Set<string> {
  return new Set(text.match(wholeParts))
}

function holdsText(value: unknown, part: string): boolean {
  if (typeof value === 'string') {
    // Keys are often put in lower case, and Null is a surname.
    return partsOf(value).has(part) || partsOf(value.toLowerCase()).has(part)
  }
  if (typeof value !== 'object' || value === null) return false
  // The names of a record's members can be ids too.
  return Object.hasOwn(value, part) || Object.values(value).some((it) => holdsText(it, part))
}
