import { limits, ProblemError } from '@inturn/client'
import type { App } from '../definitions/app.ts'
import { canonicalKey } from '../definitions/canonical-key.ts'
import { checkNoMissingValue } from '../definitions/missing-values.ts'
import type { Definition } from '../definitions/mutation.ts'
import { findTextFault } from './json.ts'

/** The distinct keys of a job: those that it names, then their normal forms. Throws a ProblemError. */
export function keysOfJob(
  app: App,
  definition: Definition,
  input: unknown,
  inputJson: string,
): string[] {
  const named = checkKeys(definition.key(input))
  checkNoMissingValue(named, inputJson)
  return withNormalKeys(definition.resource ? named : named.map((key) => canonicalKey(app, key)))
}

/**
 * Appends the normal form of each key, so that all spellings of a key wait in one line. The keys
 * as given stay in front, because events, pauses and stored jobs are found under them.
 */
export function withNormalKeys(keys: readonly string[]): string[] {
  return [...new Set([...keys, ...keys.map(normalKey)])]
}

const hyphenatedUuid = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi
/** This takes the whole run of digits, since nothing shows where in a longer run a UUID starts. */
const bareUuid = /[\da-f]{32,}/gi

/** The form that all spellings of a key share: its UUIDs are in lower case, and its text in NFC. */
export function normalKey(key: string): string {
  const normal = key
    // Decompose first, or an accent after a UUID would hide its last digit in only one of the forms.
    .normalize('NFD')
    .replace(hyphenatedUuid, (uuid) => uuid.toLowerCase())
    .replace(bareUuid, (uuid) => uuid.toLowerCase())
    .normalize('NFC')
  return cutToKeyLength(normal)
}

/**
 * NFC makes a few characters longer, and an operator must still be able to name the key. At worst,
 * the cut makes two long keys wait for each other.
 */
function cutToKeyLength(key: string): string {
  if (Buffer.byteLength(key) <= limits.maxKeyBytes) return key
  const { read } = new TextEncoder().encodeInto(key, new Uint8Array(limits.maxKeyBytes))
  return key.slice(0, read)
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
