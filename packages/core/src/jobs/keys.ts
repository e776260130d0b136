// Computes and validates a job's keys. Different spellings of one id, such as a UUID in upper and
// lower case, must share a line, or two jobs could change the same row at once.

import { limits, ProblemError } from '@inturn/client'
import type { PgColumn } from 'drizzle-orm/pg-core'
import { type App, type Definition, definitionOf } from '../definitions/app.ts'
import { checkNoMissingValue } from '../definitions/missing-values.ts'
import { canonicalId, primaryKeyOf } from '../definitions/primary-key.ts'
import { findTextFault } from './encoding.ts'

/**
 * Returns the distinct keys of a job: first those that it names, then their normal forms. Throws a
 * ProblemError.
 */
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
  const all = new Set(keys)
  for (const key of keys) all.add(normalKey(key))
  return [...all]
}

/** Most keys match this, and are their own normal form. */
const lowerCaseAscii = /^[ -@[-~]*$/
const hyphenatedUuid = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/gi
/**
 * This matches the whole run of hex digits, because nothing shows where a UUID starts in a longer
 * run.
 */
const bareUuid = /[\da-f]{32,}/gi

/**
 * Returns the form that all spellings of a key share, with its UUIDs in lower case and its text in
 * NFC.
 */
export function normalKey(key: string): string {
  if (lowerCaseAscii.test(key)) return key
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

/** Validates a key that a user gave directly, and returns it as jobs spell it. */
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

const idColumnsByApp = new WeakMap<App, Map<string, PgColumn>>()

/**
 * Spells a key as the resource of that name does. Otherwise a plain mutation that is given a UUID
 * in upper case would be in a different line from the resource's jobs on the same row.
 */
export function canonicalKey(app: App, key: string): string {
  const idStart = key.indexOf(':') + 1
  const column = idColumnsOf(app).get(key.slice(0, idStart))
  return column ? key.slice(0, idStart) + canonicalId(column, key.slice(idStart)) : key
}

/** Returns the id column of each `table` resource, by the prefix of the resource's keys. */
function idColumnsOf(app: App): Map<string, PgColumn> {
  let columns = idColumnsByApp.get(app)
  if (columns) return columns
  columns = new Map()
  for (const mutation of Object.values(app.mutations)) {
    const source = definitionOf(mutation).resource
    if (source && 'table' in source) {
      columns.set(`${source.name}:`, primaryKeyOf(source.table).column)
    }
  }
  idColumnsByApp.set(app, columns)
  return columns
}
