import { limits, ProblemError } from '#client'
import type { App } from '../definitions/app.ts'
import { canonicalKey } from '../definitions/canonical-key.ts'
import type { Definition } from '../definitions/mutation.ts'
import { findTextFault } from './json.ts'

/** The distinct keys of a job, as all jobs spell them. Throws a ProblemError. */
export function keysOfJob(app: App, definition: Definition, input: unknown): string[] {
  const named = checkKeys(definition.key(input))
  return definition.resource ? named : [...new Set(named.map((key) => canonicalKey(app, key)))]
}

function checkKeys(given: string | readonly string[]): string[] {
  const keys = Array.isArray(given) ? [...new Set<string>(given)] : [given as string]
  if (keys.length === 0 || keys.length > limits.maxKeysPerJob) {
    const detail = `The input names ${keys.length} keys, and a job takes 1 to ${limits.maxKeysPerJob}.`
    throw new ProblemError('invalid_key', detail)
  }
  for (const key of keys) {
    if (typeof key !== 'string') {
      throw new TypeError(`key() must return a string or an array of them, not ${typeof key}.`)
    }
    const fault = findKeyFault(key)
    if (fault) throw new ProblemError('invalid_key', `A key made from the input ${fault}.`)
  }
  return keys
}

/** For a key that is given as it is, and not made from an input. Returns it as jobs spell it. */
export function watchedKey(app: App, key: string): string {
  const fault = typeof key === 'string' ? findKeyFault(key) : 'is not a string'
  if (fault) throw new ProblemError('invalid_key', `The key ${fault}.`)
  return canonicalKey(app, key)
}

function findKeyFault(key: string): string | undefined {
  const bytes = Buffer.byteLength(key)
  return bytes === 0 || bytes > limits.maxKeyBytes
    ? `has ${bytes} bytes, and a key takes 1 to ${limits.maxKeyBytes}`
    : findTextFault(key)
}
