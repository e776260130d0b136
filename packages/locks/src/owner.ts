import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'

/** Who is behind a lease. */
export interface Party {
  /** An inturn worker that applies the key's jobs, or a caller of `createLocks`. */
  readonly kind: 'worker' | 'direct'
  readonly host: string
  readonly pid: number
}

/** Unique to one client. An owner is this and the number of a claim. */
export function nameClient(kind: Party['kind']): string {
  const host = hostname().replace(/[^\w.-]/g, '_')
  return `${kind}/${host}/${process.pid}/${randomBytes(9).toString('base64url')}`
}

export function partyOf(owner: string): Party {
  const [kind, host = '', pid] = owner.split('/')
  return { kind: kind === 'worker' ? 'worker' : 'direct', host, pid: Number(pid) }
}
