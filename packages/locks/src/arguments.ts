import { inspect } from 'node:util'

const minLeaseMs = 10
// Node fires a longer timer at once.
const maxLeaseMs = 2 ** 31 - 1

/** Returns the distinct keys, in the order given, as a copy that the caller cannot change. */
export function checkKeys(keys: string | readonly string[]): readonly string[] {
  const list: readonly string[] = Array.isArray(keys) ? keys : [keys]
  if (list.length === 0) throw new TypeError('Name at least one key to lock.')
  for (const key of list) {
    if (typeof key !== 'string' || key === '') {
      throw new TypeError(`A key must be a non-empty string, not ${inspect(key)}.`)
    }
  }
  return Object.freeze(list.length === 1 ? [...list] : [...new Set(list)])
}

export function checkLeaseMs(leaseMs: number): number {
  if (Number.isInteger(leaseMs) && leaseMs >= minLeaseMs && leaseMs <= maxLeaseMs) return leaseMs
  throw new RangeError(
    `leaseMs must be a whole number from ${minLeaseMs} to ${maxLeaseMs}, not ${inspect(leaseMs)}.`,
  )
}

export function checkWaitMs(waitMs: number): number {
  if (typeof waitMs === 'number' && waitMs >= 0) return waitMs
  throw new RangeError(`waitMs must be 0 or more, or Infinity, not ${inspect(waitMs)}.`)
}

/** A mistyped option would otherwise fall back to its default without a word. */
export function checkOptionNames(options: object, known: readonly string[]): void {
  const expected = () => `The options are ${known.join(', ')}.`
  // The value is not shown: it could be a URL with a password.
  if (typeof options !== 'object' || options === null) {
    throw new TypeError(`Pass the options as an object. ${expected()}`)
  }
  for (const name of Object.keys(options)) {
    if (!known.includes(name)) throw new TypeError(`Unknown option "${name}". ${expected()}`)
  }
}
