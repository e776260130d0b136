import type { Sharing } from './options.ts'
import type { Party } from './owner.ts'

/** One request for keys, from its first try to its release. */
export interface Claim {
  readonly owner: string
  readonly keys: readonly string[]
  /** What the calls that enclose this one hold. */
  readonly heldKeys: readonly string[]
  readonly leaseMs: number
  readonly sharing: Sharing
  /** A direct caller wants one key, all to itself. */
  readonly isPlain: boolean
  /** Whether a release may grant it the key unasked. */
  readonly takesHandOver: boolean
  tries: number
  /** Its rank among waiters; 0 until it has had to wait. */
  ticket: number
  /** Set while it has a lease that, for all we know, no script has met since its grant. */
  loneKey: string | undefined
  /** The reply to its latest try, which can outlast the caller's patience. */
  lastTry: Promise<unknown> | undefined
  isWithdrawn?: boolean
  /** Set while it waits: has it try again now, or tells it the fence of a key handed to it. */
  wake?: (fence?: number) => void
}

export interface Grant {
  readonly granted: true
  readonly fence: number
  readonly followsLapse: boolean
  /** Read before sending, since Redis starts the lease before its reply reaches us. */
  readonly askedAt: number
}

export interface Blocked {
  readonly granted: false
  readonly blockedMs: number
}

/** The answer to a request for whichever keys are free. */
export interface PartialGrant extends Pick<Grant, 'fence' | 'askedAt'> {
  /** One for each key of the claim. */
  readonly states: readonly KeyState[]
}

/** A key that is `lapsed` was taken too, and its previous worker lease ran out unreleased. */
export type KeyState = 'taken' | 'lapsed' | Taker

/** Who holds a key or is in line for it. A worker counts before a direct lease. */
export type Taker = Party['kind'] | 'nobody'
