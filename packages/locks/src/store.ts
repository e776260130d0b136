import { randomBytes } from 'node:crypto'
import { redisPrefix } from './namespace.ts'
import type { RedisLink } from './redis-link.ts'
import { scripts } from './scripts.ts'

/** One request for keys, from its first try to its release. */
export interface Claim {
  readonly owner: string
  readonly keys: readonly string[]
  readonly leaseMs: number
  readonly isWorker: boolean
  /** Its rank among waiters; 0 until it has had to wait. */
  ticket: number
  /** The reply to its latest try, which can outlast the caller's patience. */
  lastTry?: Promise<unknown>
  isWithdrawn?: boolean
  /** Set while it waits: has it try again now. */
  wake?: () => void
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

type Script = keyof typeof scripts
type Argument = string | number | Buffer
type Commands = Record<Script, (...args: Argument[]) => Promise<unknown>>

const retryReleaseMs = 200

/** Runs the scripts for one namespace. */
export class LeaseStore {
  /** Where this store's waiters are woken. */
  readonly channel: string
  readonly #link: RedisLink
  readonly #commands: Commands
  readonly #fenceKey: string
  readonly #id = randomBytes(12).toString('base64url')
  #claimCount = 0

  constructor(link: RedisLink, namespace: string | undefined) {
    const prefix = `${redisPrefix(namespace)}:locks`
    this.channel = `${prefix}:wake:${this.#id}`
    this.#fenceKey = `${prefix}:fence`
    this.#link = link
    for (const [name, lua] of Object.entries(scripts)) {
      link.client.defineCommand(name, { lua, numberOfKeys: 1 })
    }
    this.#commands = link.client as unknown as Commands
  }

  claim(keys: readonly string[], leaseMs: number, isWorker: boolean): Claim {
    return { owner: `${this.#id}.${++this.#claimCount}`, keys, leaseMs, isWorker, ticket: 0 }
  }

  /** Takes all the keys or none. With `wait`, a blocked claim takes or keeps a place in line. */
  async acquire(claim: Claim, wait: boolean): Promise<Grant | Blocked> {
    const { owner, leaseMs, isWorker, ticket, keys } = claim
    const args = [owner, leaseMs, Number(isWorker), wait ? this.channel : '', wait ? ticket : 0]
    let askedAt = 0
    const reply = await this.#link.run(() => {
      // The link may have held this try back until its first connection.
      if (claim.isWithdrawn) throw new Error('The claim has been withdrawn.')
      askedAt = performance.now()
      claim.lastTry = this.#send('inturnLockAcquire', args, keys)
      return claim.lastTry
    })
    const [granted, number, detail] = (reply as unknown[]).map(Number) as [number, number, number]
    if (granted) return { granted: true, fence: number, followsLapse: detail === 1, askedAt }
    claim.ticket = number
    return { granted: false, blockedMs: detail }
  }

  /** Extends the lease to `leaseMs` from now, or with 0 only asks. False if it is not ours. */
  async renew({ owner, isWorker, keys }: Claim, leaseMs: number): Promise<boolean> {
    const reply = await this.#run('inturnLockRenew', [owner, leaseMs, Number(isWorker)], keys)
    return Number(reply) === 1
  }

  /** Frees a granted claim. Never rejects. */
  release(claim: Claim): Promise<void> {
    return this.#free(claim, true, performance.now() + claim.leaseMs)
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

  async held(keys: readonly string[]): Promise<boolean[]> {
    const reply = await this.#run('inturnLockHeld', [], keys)
    return (reply as unknown[]).map((answer) => Number(answer) === 1)
  }

  async raise(fence: number): Promise<void> {
    await this.#run('inturnLockRaise', [fence], [])
  }

  async #free(claim: Claim, knewOfGrant: boolean, giveUpAt: number): Promise<void> {
    const args = [claim.owner, Number(knewOfGrant), Number(claim.isWorker)]
    try {
      await this.#run('inturnLockRelease', args, claim.keys)
    } catch {
      // The caller moves on, but others should not wait out a whole lease for a short outage.
      if (performance.now() >= giveUpAt || this.#link.client.status === 'end') return
      setTimeout(() => this.#free(claim, knewOfGrant, giveUpAt), retryReleaseMs).unref()
    }
  }

  #run(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#link.run(() => this.#send(script, args, keys))
  }

  #send(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#commands[script](this.#fenceKey, ...args, ...keys.map(encodeKey))
  }
}

// UTF-8 turns all lone surrogates into one character. No UTF-8 text starts with the byte 0xff.
function encodeKey(key: string): string | Buffer {
  return key.isWellFormed() ? key : Buffer.concat([Buffer.of(0xff), Buffer.from(key, 'utf16le')])
}
