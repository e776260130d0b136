import { hash, randomUUID } from 'node:crypto'
import { stringify } from 'safe-stable-stringify'

// Job ids and input fingerprints. Both are stored, so a change to how they are computed would let
// repeats through as new jobs.

/** Hashes an input. Inputs that differ only in member order or spacing have the same hash. */
export function fingerprintOf(inputJson: string): string {
  return hash('sha256', stringify(JSON.parse(inputJson)) as string, 'base64url')
}

/**
 * Derives a version 8 UUID (RFC 9562) from the parts. They are hashed as a JSON array, so that the
 * boundaries between them count.
 */
export function deriveId(...parts: string[]): string {
  const hex = hash('sha256', JSON.stringify(parts))
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5')
}

/** Returns the id of a submit that has an idempotency key or a `dedupeBy` value. */
export function keyedJobId(callerId: string, mutation: string, dedupeKey: string): string {
  return deriveId('job', callerId, mutation, dedupeKey)
}

/** Returns the id of the dedupe window that all callers share under `dedupeScope: 'everyone'`. */
export function sharedWindowId(mutation: string, dedupeKey: string): string {
  return deriveId('everyone', mutation, dedupeKey)
}

let lastPrefix = { ms: Number.NaN, text: '' }

/**
 * Returns a version 7 UUID. It starts with the time, so new ids fall on the same few pages of their
 * index.
 */
export function freshId(): string {
  const ms = Date.now()
  if (ms !== lastPrefix.ms) {
    const time = ms.toString(16).padStart(12, '0')
    lastPrefix = { ms, text: `${time.slice(0, 8)}-${time.slice(8)}-7` }
  }
  return lastPrefix.text + randomUUID().slice(15)
}

export function isJobId(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)
}
