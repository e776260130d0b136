import { inspect } from 'node:util'
import leven from 'leven'

const minLeaseMs = 10
// Node fires a longer timer at once.
const maxLeaseMs = 2 ** 31 - 1
// Redis serves nobody else while a script runs, and Lua passes at most 8 000 values to a command.
const maxKeys = 2_000

export type Keys = string | readonly string[]

export function checkKey(key: string): string {
  if (typeof key === 'string' && key !== '') return key
  throw new TypeError(`A key must be a non-empty string, not ${inspect(key)}.`)
}

/** Returns the distinct keys, in the order given, as a copy that the caller cannot change. */
export function checkKeys(keys: Keys): readonly string[] {
  if (!Array.isArray(keys)) return [checkKey(keys as string)]
  const distinct = Array.from(new Set(keys), checkKey)
  if (distinct.length === 0) throw new TypeError('Name at least one key to lock.')
  if (distinct.length > maxKeys) {
    throw new RangeError(`A lease can have ${maxKeys} keys, not ${distinct.length}.`)
  }
  return distinct
}

export function checkLeaseMs(ms: number, name = 'leaseMs'): number {
  if (Number.isInteger(ms) && ms >= minLeaseMs && ms <= maxLeaseMs) return ms
  throw new RangeError(
    `${name} must be a whole number from ${minLeaseMs} to ${maxLeaseMs}, not ${inspect(ms)}.`,
  )
}

/** A mistyped option would otherwise fall back to its default without a word. */
export function checkOptionNames(options: object, known: readonly string[]): void {
  const expected = () => `The options are ${known.join(', ')}.`
  // The value is not shown: it could be a URL with a password.
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`Pass the options as an object. ${expected()}`)
  }
  for (const name of Object.keys(options)) {
    if (known.includes(name)) continue
    const meant = known.find((option) => leven(option.toLowerCase(), name.toLowerCase()) <= 2)
    const guess = meant === undefined ? '' : ` Did you mean ${meant}?`
    throw new TypeError(`Unknown option "${name}".${guess} ${expected()}`)
  }
}
