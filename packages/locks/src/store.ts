import type { Blocked, Claim, Grant, KeyState, PartialGrant, Taker } from './claim.ts'
import { redisPrefix } from './namespace.ts'
import type { Settings, Sharing } from './options.ts'
import { nameClient, type Party } from './owner.ts'
import type { RedisLink } from './redis-link.ts'
import { type Rider, RiderStop } from './rider.ts'
import { keepPlaceEveryMs } from './scripts/prelude.ts'
import { type Argument, type Script, Sender } from './sender.ts'

export interface Inspection {
  /** 0 unless the holder is exclusive. */
  fence: number
  /** 0 unless the holders are counted. */
  permits: number
  owners: { owner: string; remainingMs: number }[]
  waiters: number
}

const retryReleaseMs = 200
const maxHandedOverMs = 10_000

/** Runs the scripts for one namespace. */
export class LeaseStore {
  /** Where this store's waiters are woken. */
  readonly channel: string
  /** Hears what a reply brings in place of the channel. */
  onMessage: ((message: string) => void) | undefined
  readonly #link: RedisLink
  readonly #sender: Sender
  readonly #id: string
  readonly #kind: Party['kind']
  /** Names the database whose jobs a worker runs. */
  readonly #database: (() => string) | undefined
  readonly #stop = new RiderStop((claim) => this.#try(claim, true))
  #claimCount = 0

  constructor(
    link: RedisLink,
    namespace: string | undefined,
    kind: Party['kind'],
    database?: () => string,
  ) {
    this.#database = database
    this.#id = nameClient(kind)
    this.#kind = kind
    const prefix = `${redisPrefix(namespace)}:locks`
    this.channel = `${prefix}:wake:${this.#id}`
    this.#link = link
    this.#sender = new Sender(link.client, prefix)
  }

  claim(keys: readonly string[], settings: Settings, heldKeys: readonly string[]): Claim {
    const { leaseMs, sharing } = settings
    const client = this.#database ? `${this.#id}/${this.#database()}` : this.#id
    const owner = `${client}/${++this.#claimCount}`
    // A worker's grant must also look for a lapse.
    const isPlain = this.#kind === 'direct' && keys.length === 1 && sharing === 'exclusive'
    return {
      owner,
      keys,
      heldKeys,
      leaseMs,
      sharing,
      isPlain,
      takesHandOver: isPlain && suitsHandOver(settings),
      tries: 0,
      ticket: 0,
      loneKey: undefined,
      lastTry: undefined,
    }
  }

  /** Takes all the keys or none. With `wait`, a blocked claim takes or keeps a place in line. */
  acquire(claim: Claim, wait: boolean): Promise<Grant | Blocked> {
    return wait && this.#stop.suits(claim) ? this.#stop.wait(claim) : this.#try(claim, wait)
  }

  async #try(claim: Claim, wait: boolean): Promise<Grant | Blocked> {
    const place = wait ? this.#placeOfNextTry(claim) : ''
    let askedAt = 0
    const reply = await this.#link.run(() => {
      // The link may have held this try back until its first connection.
      if (claim.isWithdrawn) throw new Error('The claim has been withdrawn.')
      askedAt = performance.now()
      claim.lastTry = this.#sendTry(claim, place)
      return claim.lastTry
    })
    if (!Array.isArray(reply)) {
      claim.loneKey = claim.keys[0]
      return { granted: true, fence: Number(reply), followsLapse: false, askedAt }
    }
    const [granted, number, detail] = reply as unknown[]
    if (Number(granted)) {
      return { granted: true, fence: Number(number), followsLapse: Number(detail) === 1, askedAt }
    }
    claim.ticket = Number(number)
    return { granted: false, blockedMs: Number(detail) }
  }

  /** Takes those groups of the claim's keys that are free, and says what became of each key. */
  async takeFree(claim: Claim, groups: readonly (readonly string[])[]): Promise<PartialGrant> {
    const { owner, leaseMs, keys } = claim
    const numberOf = new Map(keys.map((key, index) => [key, index + 1]))
    const numbered = JSON.stringify(groups.map((group) => group.map((key) => numberOf.get(key))))
    let askedAt = 0
    const reply = await this.#link.run(() => {
      if (claim.isWithdrawn) throw new Error('The claim has been withdrawn.')
      askedAt = performance.now()
      claim.lastTry = this.#send(
        'takeFree',
        [this.#database?.() ?? '', owner, leaseMs, numbered],
        keys,
      )
      return claim.lastTry
    })
    const [fence, states] = reply as [unknown, KeyState[]]
    return { fence: Number(fence), askedAt, states }
  }

  /** Frees granted claims in one call, and returns their keys that were wanted. Never rejects. */
  async releaseMany(claims: readonly Claim[]): Promise<string[]> {
    const keys = claims.flatMap((claim) => claim.keys)
    const owners = claims.flatMap((claim) => claim.keys.map(() => claim.owner))
    try {
      const wanted = (await this.#run('releaseMany', [JSON.stringify(owners)], keys)) as unknown[]
      return wanted.map((number) => keys[Number(number) - 1] as string)
    } catch {
      for (const claim of claims) void this.#free(claim, true, performance.now() + claim.leaseMs)
      return []
    }
  }

  /** Ranks a blocked claim ahead of waiters that its own flow may hold up. False if there are none. */
  async moveUp(claim: Claim): Promise<boolean> {
    const { ticket, keys, heldKeys } = claim
    const earlier = await this.#run('moveUp', [ticket, keys.length], keys.concat(heldKeys))
    if (earlier) claim.ticket = Number(earlier)
    return Boolean(earlier)
  }

  /** Makes the lease last at least `ms` from now, or with 0 only asks. False if it is not ours. */
  async renew(claim: Claim, ms: number): Promise<boolean> {
    const reply = await this.#run('renew', [claim.owner, ms], claim.keys)
    claim.loneKey = undefined
    return Number(reply) === 1
  }

  /** Frees a granted claim, and says whether it is known to have lost a key before. Never rejects. */
  release(claim: Claim, remainingMs: number): Promise<boolean> {
    const giveUpAt = performance.now() + Math.max(claim.leaseMs, remainingMs)
    return this.#free(claim, true, giveUpAt, claim.loneKey ? undefined : this.#stop.pickUp(claim))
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
    await this.#run('release', [owner, 0], [key])
  }

  async takers(keys: readonly string[]): Promise<Taker[]> {
    return (await this.#run('takers', [this.#database?.() ?? ''], keys)) as Taker[]
  }

  async inspect(key: string): Promise<Inspection> {
    const reply = await this.#run('inspect', [], [key])
    const [held, waiters, owners] = reply as [string, unknown, [string, unknown][]]
    return {
      fence: Number(held.split(' ')[1] ?? 0),
      permits: held.startsWith('*') ? Number(held.slice(1)) : 0,
      owners: owners.map(([owner, ms]) => ({ owner, remainingMs: Number(ms) })),
      waiters: Number(waiters),
    }
  }

  async raise(fence: number): Promise<void> {
    await this.#run('raise', [fence], [])
  }

  async #free(claim: Claim, usedGrant: boolean, giveUpAt: number, rider?: Rider): Promise<boolean> {
    const { disconnects } = this.#sender
    try {
      const { owner, loneKey } = claim
      if (loneKey && Number(await this.#link.run(() => this.#sender.freeLone(owner, loneKey)))) {
        return false
      }
      const reply = await (rider
        ? this.#releaseWith(rider, claim)
        : this.#run('release', [owner, usedGrant ? '1' : '0'], claim.keys))
      // A release that ioredis has resent finds the keys gone that it freed itself.
      if (reply === 0 || reply === '0') return disconnects === this.#sender.disconnects
      if (typeof reply === 'string') {
        this.#stop.expectReleaseOf(claim.keys)
        this.onMessage?.(reply)
      }
    } catch {
      // The caller moves on, but others should not wait out a whole lease for a short outage.
      if (performance.now() < giveUpAt && this.#link.client.status !== 'end') {
        setTimeout(() => this.#free(claim, usedGrant, giveUpAt), retryReleaseMs).unref()
      }
    }
    return false
  }

  /** Answers as a plain release does. */
  async #releaseWith({ claim, setDown }: Rider, { owner, keys }: Claim): Promise<unknown> {
    const args = [owner, claim.owner, this.#placeOfNextTry(claim)]
    try {
      const reply = await this.#link.run(() => {
        claim.lastTry = this.#send('releaseWithRider', args, keys)
        return claim.lastTry
      })
      if (!Array.isArray(reply)) return reply
      claim.ticket = Number(reply[0])
      return reply[1]
    } finally {
      setDown()
    }
  }

  #sendTry(claim: Claim, place: string): Promise<unknown> {
    const { owner, leaseMs, sharing, ticket, keys } = claim
    if (claim.isPlain && ticket === 0)
      return this.#send('acquireOne', [owner, leaseMs, place], keys)
    return this.#send('acquire', [owner, leaseMs, place, encodeSharing(sharing), ticket], keys)
  }

  #placeOfNextTry(claim: Claim): string {
    claim.tries++
    return claim.takesHandOver ? `${this.channel} ${claim.leaseMs} ${claim.tries}` : this.channel
  }

  #run(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#link.run(() => this.#send(script, args, keys))
  }

  #send(script: Script, args: Argument[], keys: readonly string[]): Promise<unknown> {
    // The rider was here first.
    this.#stop.sendAlone()
    return this.#sender.script(script, args, keys)
  }
}

// The waiter cannot tell just when such a lease began, so it must be renewed. The next waiter would
// sleep through the end of a shorter one, and a frozen waiter would keep a longer one for too long.
function suitsHandOver({ renew, leaseMs }: Settings): boolean {
  return renew && leaseMs >= keepPlaceEveryMs && leaseMs <= maxHandedOverMs
}

function encodeSharing(sharing: Sharing): string {
  if (sharing === 'exclusive') return ''
  return `*${Number.isFinite(sharing) ? sharing : 0}`
}
