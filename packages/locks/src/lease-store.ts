/*
 * LeaseStore is the only code that calls the Lua scripts. It encodes their arguments, decodes their
 * replies, and makes sure that a release takes effect even if the connection fails at the wrong time.
 */
import { randomBytes } from 'node:crypto'
import type { EventEmitter } from 'node:events'
import { hostname } from 'node:os'
import type { Cluster, Redis } from 'ioredis'
import type { LockHolder, LockState } from './lease.ts'
import { heartbeatEveryMs } from './lua-helpers.ts'
import { scripts } from './lua-scripts.ts'
import { redisPrefix } from './namespace.ts'
import type { Settings, Sharing } from './options.ts'
import type { RedisLink } from './redis-link.ts'

/** One request for keys, from its first attempt to its release. */
export interface LeaseRequest {
  /** Identifies the request in Redis, as "<kind>/<host>/<pid>/<random>[/<database>]/<number>". */
  readonly owner: string
  readonly keys: readonly string[]
  /** The keys that the enclosing `withLock` calls hold. */
  readonly outerKeys: readonly string[]
  readonly leaseMs: number
  readonly sharing: Sharing
  /** Whether a release may grant the key to this request directly, instead of waking it. */
  readonly acceptsHandOver: boolean
  attempts: number
  /** Orders the request among waiters. It is 0 until the request has had to wait. */
  ticket: number
  /** The reply to the latest attempt, which may arrive after the caller has given up. */
  lastReply?: Promise<unknown>
  isCancelled?: boolean
  /** Makes a waiting request try again now, or gives it the fence of a key that was handed to it. */
  wake?: (fence?: number) => void
}

export interface Grant {
  readonly granted: true
  readonly fence: number
  readonly followsExpiredLease: boolean
  /** The lease counts from when it was asked for, because Redis starts it before the reply arrives. */
  readonly askedAt: number
}

export interface Blocked {
  readonly granted: false
  /** The time until the holder or waiter that is in the way may have expired. */
  readonly blockedMs: number
}

/** The answer to a request for whichever keys are free. */
export interface PartialGrant extends Pick<Grant, 'fence' | 'askedAt'> {
  /** The state of each key, in the order of the request's keys. */
  readonly states: readonly KeyState[]
}

/** Who holds a key or waits for it. If both a worker and a direct lease do, it is `'worker'`. */
export type Taker = LockHolder['kind'] | 'nobody'

/**
 * `'taken'` and `'lapsed'` both mean that this request got the key. With `'lapsed'`, the previous
 * worker lease on it had expired without being released. Any other state means that it did not.
 */
export type KeyState = 'taken' | 'lapsed' | Taker

type ScriptName = keyof typeof scripts
type Argument = string | number
type ScriptCommands = Record<
  `inturn:${ScriptName}`,
  (...args: (Argument | Buffer)[]) => Promise<unknown>
>

interface ConnectionStats {
  disconnects: number
}

const retryReleaseMs = 200
const maxHandOverLeaseMs = 10_000

export class LeaseStore {
  /** The pub/sub channel on which this client's waiters are woken. */
  readonly channel: string
  /** Receives a message for one of this client's waiters that came in a reply, not on the channel. */
  onMessage: ((message: string) => void) | undefined
  readonly #link: RedisLink
  readonly #kind: LockHolder['kind']
  readonly #database: (() => string) | undefined
  readonly #clientId: string
  readonly #fenceKey: string
  readonly #connection: ConnectionStats
  #requestCount = 0

  /** For a worker, `database` names the database whose jobs it runs. */
  constructor(
    link: RedisLink,
    namespace: string | undefined,
    kind: LockHolder['kind'],
    database?: () => string,
  ) {
    const prefix = `${redisPrefix(namespace)}:locks`
    const host = hostname().replace(/[^\w.-]/g, '_')
    this.#link = link
    this.#kind = kind
    this.#database = database
    this.#clientId = `${kind}/${host}/${process.pid}/${randomBytes(9).toString('base64url')}`
    this.#fenceKey = `${prefix}:fence`
    this.channel = `${prefix}:wake:${this.#clientId}`
    this.#connection = prepareClient(link.client)
  }

  createRequest(
    keys: readonly string[],
    settings: Settings,
    outerKeys: readonly string[] = [],
  ): LeaseRequest {
    const client = this.#database ? `${this.#clientId}/${this.#database()}` : this.#clientId
    return {
      owner: `${client}/${++this.#requestCount}`,
      keys,
      outerKeys,
      leaseMs: settings.leaseMs,
      sharing: settings.sharing,
      // A worker must ask for its keys itself, because a hand-over does not look for a lapse.
      acceptsHandOver: this.#kind === 'direct' && keys.length === 1 && allowsHandOver(settings),
      attempts: 0,
      ticket: 0,
    }
  }

  /** Takes all the keys or none. With `wait`, a blocked request joins the queues or stays in them. */
  async acquire(request: LeaseRequest, wait: boolean): Promise<Grant | Blocked> {
    const { owner, leaseMs, sharing, ticket } = request
    request.attempts++
    const handOverTerms = request.acceptsHandOver ? ` ${leaseMs} ${request.attempts}` : ''
    const place = wait ? this.channel + handOverTerms : ''
    const args = [owner, leaseMs, place, encodeSharing(sharing), ticket]
    const { reply, askedAt } = await this.#attempt(request, 'acquire', args)
    // A user's client may be set to return numbers as strings.
    const [isGranted, number, detail] = reply.map(Number) as [number, number, number]
    if (isGranted)
      return { granted: true, fence: number, followsExpiredLease: detail === 1, askedAt }
    request.ticket = number
    return { granted: false, blockedMs: detail }
  }

  /** Takes those groups of the request's keys that are free, and says what became of each key. */
  async takeFree(
    request: LeaseRequest,
    groups: readonly (readonly string[])[],
  ): Promise<PartialGrant> {
    const { owner, leaseMs, keys } = request
    const numberOf = new Map(keys.map((key, index) => [key, index + 1]))
    const numbered = JSON.stringify(groups.map((group) => group.map((key) => numberOf.get(key))))
    const args = [this.#database?.() ?? '', owner, leaseMs, numbered]
    const { reply, askedAt } = await this.#attempt(request, 'takeFree', args)
    return { fence: Number(reply[0]), askedAt, states: reply[1] as KeyState[] }
  }

  /** Moves a nested call ahead of waiters that its enclosing calls block. Returns whether it moved. */
  async moveUp(request: LeaseRequest): Promise<boolean> {
    const { ticket, keys, outerKeys } = request
    const earlier = await this.#run('moveUp', [ticket, keys.length], keys.concat(outerKeys))
    if (earlier) request.ticket = Number(earlier)
    return Boolean(earlier)
  }

  /** Makes the lease last at least `ms` from now, and returns whether it is still held. */
  async renew({ owner, keys }: LeaseRequest, ms: number): Promise<boolean> {
    return Number(await this.#run('renew', [owner, ms], keys)) === 1
  }

  /** Frees a granted request. Returns true if it had certainly lost a key before. Never rejects. */
  release(request: LeaseRequest, remainingMs: number): Promise<boolean> {
    return this.#free(request, true, performance.now() + Math.max(request.leaseMs, remainingMs))
  }

  /** Frees granted requests in one call, and returns their keys that were wanted. Never rejects. */
  async releaseMany(requests: readonly LeaseRequest[]): Promise<string[]> {
    const keys = requests.flatMap((request) => request.keys)
    const owners = requests.flatMap((request) => request.keys.map(() => request.owner))
    try {
      const wanted = (await this.#run('releaseMany', [JSON.stringify(owners)], keys)) as unknown[]
      return wanted.map((number) => keys[Number(number) - 1] as string)
    } catch {
      for (const request of requests) void this.release(request, 0)
      return []
    }
  }

  /** Undoes whatever a request's attempts did, whether or not they were answered. Never rejects. */
  async cancel(request: LeaseRequest): Promise<void> {
    request.isCancelled = true
    request.wake?.()
    if (!request.lastReply) return
    const free = () => this.#free(request, false, performance.now() + request.leaseMs)
    let isAnswered = false
    let mustFreeAgain = false
    const onAnswer = () => {
      isAnswered = true
      if (mustFreeAgain) void free()
    }
    request.lastReply.then(onAnswer, onAnswer)
    await free()
    // ioredis resends an unanswered attempt after a reconnect, or if Redis has lost the script. Redis
    // may then grant it after the release above.
    mustFreeAgain = !isAnswered
  }

  async takers(keys: readonly string[]): Promise<Taker[]> {
    return (await this.#run('takers', [this.#database?.() ?? ''], keys)) as Taker[]
  }

  async inspect(key: string): Promise<LockState> {
    const { held, waiters, owners } = await this.#readKey(key)
    const holders = owners.map(([owner, ms]) => describeHolder(owner, Number(ms)))
    if (holders.length === 0) return { mode: 'free', holders, waiters }
    if (!held.startsWith('*')) {
      return { mode: 'exclusive', fence: Number(held.split(' ')[1]), holders, waiters }
    }
    const permits = Number(held.slice(1))
    return { mode: 'shared', ...(permits > 0 && { permits }), holders, waiters }
  }

  /**
   * Reads the owners and then releases each by name. A single script that freed whoever holds the key
   * would also free the next holder if it were resent.
   */
  async forceRelease(key: string): Promise<boolean> {
    const { owners } = await this.#readKey(key)
    await Promise.all(owners.map(([owner]) => this.#run('release', [owner, 0], [key])))
    return owners.length > 0
  }

  async raiseFence(fence: number): Promise<void> {
    await this.#run('raiseFence', [fence], [])
  }

  async #readKey(key: string) {
    const reply = await this.#run('inspect', [], [key])
    const [held, waiters, owners] = reply as [string, unknown, [owner: string, ms: unknown][]]
    return { held, waiters: Number(waiters), owners }
  }

  async #free(request: LeaseRequest, usedGrant: boolean, giveUpAt: number): Promise<boolean> {
    const disconnectsBefore = this.#connection.disconnects
    try {
      const reply = await this.#run('release', [request.owner, Number(usedGrant)], request.keys)
      const [heldAll, message] = reply as [unknown, string?]
      if (message) this.onMessage?.(message)
      // A release that was resent after a disconnect may miss keys because it freed them itself.
      return !Number(heldAll) && this.#connection.disconnects === disconnectsBefore
    } catch {
      // Retry in the background, so that a short outage does not block others for a whole lease.
      if (performance.now() < giveUpAt && this.#link.client.status !== 'end') {
        setTimeout(() => this.#free(request, usedGrant, giveUpAt), retryReleaseMs).unref()
      }
      return false
    }
  }

  /** Runs a script that may grant keys, and keeps its reply on the request for `cancel`. */
  async #attempt(request: LeaseRequest, script: ScriptName, args: Argument[]) {
    let askedAt = 0
    const reply = await this.#link.run(() => {
      // The request may have been cancelled while the link waited for its first connection.
      if (request.isCancelled) throw new Error('The request for keys has been cancelled.')
      askedAt = performance.now()
      request.lastReply = this.#send(script, args, request.keys)
      return request.lastReply
    })
    return { reply: reply as unknown[], askedAt }
  }

  #run(script: ScriptName, args: Argument[], keys: readonly string[]): Promise<unknown> {
    return this.#link.run(() => this.#send(script, args, keys))
  }

  #send(script: ScriptName, args: Argument[], keys: readonly string[]): Promise<unknown> {
    const client = this.#link.client as unknown as ScriptCommands
    return client[`inturn:${script}`](this.#fenceKey, ...args, ...keys.map(encodeKey))
  }
}

const preparedClients = new WeakMap<Redis | Cluster, ConnectionStats>()

/**
 * Defines the scripts on a client and counts its disconnects, once however many stores share it.
 * ioredis sends a script's full text the first time on each connection, so scripts run in the order in
 * which they were sent, also after a reconnect.
 */
function prepareClient(client: Redis | Cluster): ConnectionStats {
  const known = preparedClients.get(client)
  if (known) return known
  for (const [name, lua] of Object.entries(scripts)) {
    client.defineCommand(`inturn:${name}`, { lua, numberOfKeys: 1 })
  }
  const stats = { disconnects: 0 }
  const countDisconnects = (connection: EventEmitter) =>
    connection.on('close', () => stats.disconnects++)
  // A Cluster has a connection for each node.
  countDisconnects(client).on('+node', countDisconnects)
  preparedClients.set(client, stats)
  return stats
}

/**
 * A waiter cannot tell exactly when a lease that was handed to it began, so the lease must be renewed.
 * The next waiter would sleep past the end of a very short lease, and a frozen waiter would block the
 * key for all of a very long one.
 */
function allowsHandOver({ sharing, renew, leaseMs }: Settings): boolean {
  const hasUsualLength = leaseMs >= heartbeatEveryMs && leaseMs <= maxHandOverLeaseMs
  return sharing === 'exclusive' && renew && hasUsualLength
}

function describeHolder(owner: string, remainingMs: number): LockHolder {
  const [kind, host = '', pid] = owner.split('/')
  return { kind: kind === 'worker' ? 'worker' : 'direct', host, pid: Number(pid), remainingMs }
}

function encodeSharing(sharing: Sharing): string {
  if (sharing === 'exclusive') return ''
  return `*${Number.isFinite(sharing) ? sharing : 0}`
}

/**
 * UTF-8 would turn every unpaired surrogate into the same character, and so merge distinct keys. Such
 * a key is sent as UTF-16 after the byte 0xff, with which no UTF-8 text starts.
 */
function encodeKey(key: string): string | Buffer {
  return key.isWellFormed() ? key : Buffer.concat([Buffer.of(0xff), Buffer.from(key, 'utf16le')])
}
