import { createHash } from 'node:crypto'
import type { IncomingHttpHeaders } from 'node:http'
import type { Caller } from 'inturn'

const prefix = 'diner:'

/**
 * Diners have no accounts. Each browser makes up a secret, and its hash is the diner's id. So a
 * room can show every member's id, and still nobody can act as another.
 */
export function authenticateDiner(headers: IncomingHttpHeaders): Caller | undefined {
  const secret = String(headers['x-diner-secret'] ?? '')
  if (!/^[\w-]{32,128}$/.test(secret)) return undefined
  return { id: prefix + createHash('sha256').update(secret).digest('base64url') }
}

export function isDiner({ id }: Caller): boolean {
  return id.startsWith(prefix)
}
