import { createHash, randomUUID } from 'node:crypto'
import { stringify } from 'safe-stable-stringify'

// What these functions return is stored. A change to them would let repeats through as new jobs.

/** The same for inputs that differ only in member order or spacing. */
export function fingerprintOf(inputJson: string): string {
  return createHash('sha256')
    .update(stringify(JSON.parse(inputJson)) as string)
    .digest('base64url')
}

/** A version 8 UUID (RFC 9562) from the parts, which cannot run into one another. */
export function deriveId(...parts: string[]): string {
  const hex = createHash('sha256').update(JSON.stringify(parts)).digest('hex')
  return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5')
}

/** A version 7 UUID. It starts with the time, so new ids fall on the same few pages of their index. */
export function freshId(): string {
  const time = Date.now().toString(16).padStart(12, '0')
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`
}

export function isJobId(text: string): boolean {
  return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)
}
