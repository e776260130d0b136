import { createHash, randomUUID } from 'node:crypto'
import { stringify } from 'safe-stable-stringify'

// Job ids and input fingerprints. Both are stored, so a change to how they are computed would let
// repeats through as new jobs.

/** Hashes an input. Inputs that differ only in member order or spacing have the same hash. */
export function fingerprintOf(inputJson: string): string {
  return createHash('sha256')
    .update(stringify(JSON.parse(inputJson)) as string)
    .digest('base64url')
}

/**
 * Derives a version 8 UUID (RFC 9562) from the parts. They are hashed as a JSON array, so that the
 * boundaries between them count.
 */
export function deriveId(...parts: string[]): string {
  const hex = createHash('sha256').update(JSON.stringify(parts)).digest('hex')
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

/**
 * Returns a version 7 UUID. It starts with the time, so new ids fall on the same few pages of their
 * index.
 */
export function freshId(): string {
  const time = Date.now().toString(16).padStart(12, '0')
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`
}

export function isJobId(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)
}
