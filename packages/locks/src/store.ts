import type { EventEmitter } from 'node:events'
import { redisPrefix } from './namespace.ts'
import type { Settings, Sharing } from './options.ts'
import { nameClient, type Party } from './owner.ts'
import type { RedisLink } from './redis-link.ts'
import { scripts } from './scripts/index.ts'
import { keepPlaceEveryMs } from './scripts/prelude.ts'

/** One request for keys, from its first try to its release. */
export interface Claim {
  readonly owner: string
  readonly keys: readonly string[]
  /** What the calls that enclose this one hold. */
  readonly heldKeys: readonly string[]
  readonly leaseMs: number
  readonly sharing: Sharing
  /** Whether a release may grant it the key unasked. */
  readonly takesHandOver: boolean
  tries: number
  /** Its rank among waiters; 0 until it has had to wait. */
  ticket: number
  /** The reply to its latest try, which can outlast the caller's patience. */
  lastTry?: Promise<unknown>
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
  /** One for each key, if a worker asked without waiting. */
  readonly takers: readonly Taker[]
}

/** Who holds a key or is in line for it. A worker counts before a direct lease. */
export type Taker = Party['kind'] | 'nobody'

export interface Inspection {
  /** 0 unless the holder is exclusive. */
  fence: number
  /** 0 unless the holders are counted. */
  permits: number
  owners: { owner: string; remainingMs: number }[]
  waiters: number
}

type Script = keyof typeof scripts
type Argument = string | number | Buffer
type Commands = Record<Script, (...args: Argument[]) => Promise<unknown>>

const retryReleaseMs = 200
const maxHandedOverMs = 10_000

/** Runs the scripts for one namespace. */
export class LeaseStore {
  /** Where this store's waiters are woken. */
  readonly channel: string
  /** Hears what a reply brings in place of the channel. */
  onMessage: ((message: string) => void) | undefined
  readonly #link: RedisLink
  readonly #commands: Commands
  readonly #fenceKey: string
  readonly #id: string
  readonly #kind: Party['kind']
  #claimCount = 0
  #disconnects = 0

  constructor(link: RedisLink, namespace: string | undefined, kind: Party['kind']) {
    this.#id = nameClient(kind)
    this.#kind = kind
    const prefix = `${redisPrefix(namespace)}:locks`
    this.channel = `${prefix}:wake:${this.#id}`
    this.#fenceKey = `${prefix}:fence`
    this.#link = link
    for (const [name, lua] of Object.entries(scripts)) {
      link.client.defineCommand(name, { lua, numberOfKeys: 1 })
    }
    this.#commands = link.client as unknown as Commands
    const countDisconnects = (connection: EventEmitter) =>
      connection.on('close', () => this.#disconnects++)
    // A Cluster has a connection for each node.
    countDisconnects(link.client).on('+node', countDisconnects)
  }

  claim(keys: readonly string[], settings: Settings, heldKeys: readonly string[]): Claim {
    const { leaseMs, sharing } = settings
    const owner = `${this.#id}/${++this.#claimCount}`
    // A worker's grant must also look for a lapse.
    const takesHandOver = this.#kind === 'direct' && keys.length === 1 && suitsHandOver(settings)
    return { owner, keys, heldKeys, leaseMs, sharing, takesHandOver, tries: 0, ticket: 0 }
  }

  /** Takes all the keys or none. With `wait`, a blocked claim takes or keeps a place in line. */
  async acquire(claim: Claim, wait: boolean): Promise<Grant | Blocked> {
    const { owner, leaseMs, sharing, ticket, keys } = claim
    claim.tries++
    const args = [
      owner,
      leaseMs,
      encodeSharing(sharing),
      wait ? this.channel : '',
      wait ? ticket : 0,
      claim.takesHandOver ? ` ${leaseMs} ${claim.tries}` : '',
    ]
    let askedAt = 0
    const reply = await this.#link.run(() => {
      // The link may have held this try back until its first connection.
      if (claim.isWithdrawn) throw new Error('The claim has been withdrawn.')
      askedAt = performance.now()
      claim.lastTry = this.#send('inturnLockAcquire', args, keys)
      return claim.lastTry
    })
    if (!Array.isArray(reply)) {
      return { granted: true, fence: Number(reply), followsLapse: false, askedAt }
    }
    const [granted, number, detail, takers = []] = reply as [unknown, unknown, unknown, Taker[]?]
    if (Number(granted)) {
      return { granted: true, fence: Number(number), followsLapse: Number(detail) === 1, askedAt }
    }
    claim.ticket = Number(number)
    return { granted: false, blockedMs: Number(detail), takers }
  }

  /** Ranks a blocked claim ahead of waiters that its own flow may hold up. False if there are none. */
  async moveUp(claim: Claim): Promise<boolean> {
    const { ticket, keys, heldKeys } = claim
    const earlier = await this.#run(
      'inturnLockMoveUp',
      [ticket, keys.length],
      keys.concat(heldKeys),
    )
    if (earlier) claim.ticket = Number(earlier)
    return Boolean(earlier)
  }

  /** Makes the lease last at least `ms` from now, or with 0 only asks. False if it is not ours. */
  async renew({ owner, keys }: Claim, ms: number): Promise<boolean> {
    return Number(await this.#run('inturnLockRenew', [owner, ms], keys)) === 1
  }

  /** Frees a granted claim, and says whether it is known to have lost a key before. Never rejects. */
  release(claim: Claim, remainingMs: number): Promise<boolean> {
    return this.#free(claim, true, performance.now() + Math.max(claim.leaseMs, remainingMs))
  }

  /** Undoes whatever a claim's tries did, whether or not they were answered. Never rejects. */
  async withdraw(claim: Claim): Promise<void> {
    claim.isWithdrawn = true
    claim.wake?.()
    if (!claim.lastTry) return
    const free = () => this.#free(claim, false, performance.now() + claim.leaseMs)
    let isAnswered = false
    let isOvertaken = false
    const onAnswer = () => {
      isAnswered = true
      if (isOvertaken) void free()
    }
    claim.lastTry.then(onAnswer, onAnswer)
    await free()
    // ioredis may resend the try after a reconnect, however late, and Redis may grant it then.
    isOvertaken = !isAnswered
  }

  async evict(owner: string, key: string): Promise<void> {
    await this.#run('inturnLockRelease', [owner, 0], [key])
  }

  async takers(keys: readonly string[]): Promise<Taker[]> {
    return (await this.#run('inturnLockTakers', [], keys)) as Taker[]
  }

  async inspect(key: string): Promise<Inspection> {
    const reply = await this.#run('inturnLockInspect', [], [key])
    const [held, waiters, owners] = reply as [string, unknown, [string, unknown][]]
    return {
      fence: Number(held.split(' ')[1] ?? 0),
      permits: held.startsWith('*') ? Number(held.slice(1)) : 0,
      owners: owners.map(([owner, ms]) => ({ owner, remainingMs: Number(ms) })),
      waiters: Number(waiters),
    }
  }

  async raise(fence: number): Promise<void> {
    await this.#run('inturnLockRaise', [fence], [])
  }

  async #free(claim: Claim, usedGrant: boolean, giveUpAt: number): Promise<boolean> {
    const disconnects = this.#disconnects
    try {
      const args = [claim.owner, usedGrant ? '1' : '0']
      const reply = await this.#run('inturnLockRelease', args, claim.keys)
      // A release that ioredis has resent finds the keys gone that it freed itself.
      if (reply === 0 || reply === '0') return disconnects === this.#disconnects
      if (typeof reply === 'string') this.onMessage?.(reply)
    } catch {
      // The caller moves on, but others should not wait out a whole lease for a short outage.
      if (performance.now() < giveUpAt && this.#link.client.status !== 'end') {
        setTimeout(() => this.#free(claim, usedGrant, giveUpAt), retryReleaseMs).unref()
      }
    }
    return false
  }

  #run(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#link.run(() => this.#send(script, args, keys))
  }

  #send(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#commands[script](this.#fenceKey, ...args, ...keys.map(encodeKey))
  }
}

// The waiter cannot tell just when such a lease began, so it must be renewed. The next waiter would
// sleep through the end of a shorter one, and a frozen waiter would keep a longer one for too long.
function suitsHandOver({ sharing, renew, leaseMs }: Settings): boolean {
  const isMiddling = leaseMs >= keepPlaceEveryMs && leaseMs <= maxHandedOverMs
  return sharing === 'exclusive' && renew && isMiddling
}

function encodeSharing(sharing: Sharing): string {
  if (sharing === 'exclusive') return ''
  return `*${Number.isFinite(sharing) ? sharing : 0}`
}

// UTF-8 turns all lone surrogates into one character. No UTF-8 text starts with the byte 0xff.
function encodeKey(key: string): string | Buffer {
  return key.isWellFormed() ? key : Buffer.concat([Buffer.of(0xff), Buffer.from(key, 'utf16le')])
}
