import type { Cluster, Redis } from 'ioredis'
import type { Blocked, Claim, Grant } from './claim.ts'
import { RedisUnreachableError } from './errors.ts'
import { createRedis, dropRedis, type RedisSource } from './redis-client.ts'
import { keepPlaceEveryMs, placeMs } from './scripts/prelude.ts'
import type { LeaseStore } from './store.ts'

const retryOutageMs = 100
const idleSubscriberMs = 2_000
const checkSubscriberEveryMs = 1_000
const maxSilentChecks = 2
/** How much of a lease that is handed over may have been spent on waiting for it. */
const maxChargedShare = 0.1

/** The claims of one client that wait for keys, and the subscriber connection that wakes them. */
export class WaitingRoom {
  readonly #store: LeaseStore
  readonly #source: RedisSource
  // Never empty, or V8 would build it a new table after each uncontended grant.
  readonly #claims = new Map<string, Claim | undefined>([['', undefined]])
  #subscriber: Redis | Cluster | undefined
  #checkTimer: NodeJS.Timeout | undefined
  #lastWaitEndedAt = 0

  constructor(store: LeaseStore, source: RedisSource) {
    this.#store = store
    this.#source = source
    store.onMessage = (message) => this.#hear(message)
  }

  get size(): number {
    return this.#claims.size - 1
  }

  /** Tries until granted, withdrawn or out of time. The caller withdraws a claim left blocked. */
  async wait(claim: Claim, waitMs: number): Promise<Grant | Blocked> {
    let askedAt = performance.now()
    // Sent before all else, which then takes no time from the caller.
    let trying = this.#store.acquire(claim, true)
    const giveUpAt = askedAt + waitMs
    let answeredAt: number | undefined
    let isWoken = false
    let handedFence: number | undefined
    let endSleep: (() => void) | undefined
    // Listen at once: the wake-up can overtake the first try's reply.
    claim.wake = (fence) => {
      handedFence ??= fence
      isWoken = true
      endSleep?.()
    }
    this.#claims.set(claim.owner, claim)
    const sleep = (ms: number) =>
      new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, Math.max(1, Math.ceil(ms)))
        endSleep = () => {
          clearTimeout(timer)
          resolve()
        }
      })

    try {
      for (;;) {
        let sleepMs = retryOutageMs
        try {
          const answer = await trying
          if (answer.granted) return answer
          answeredAt = performance.now()
          if (claim.isWithdrawn || answeredAt >= giveUpAt) return answer
          // Nobody announces an expiry, so be back for it.
          sleepMs = Math.min(answer.blockedMs + 1, keepPlaceEveryMs)
          if (claim.heldKeys.length > 0 && (await this.#store.moveUp(claim))) isWoken = true
        } catch (error) {
          // A waiter sits out an outage for as long as Redis would keep its place.
          const patientUntil = answeredAt ? Math.min(answeredAt + placeMs, giveUpAt) : 0
          const isOutage = error instanceof RedisUnreachableError
          if (!isOutage || claim.isWithdrawn || performance.now() >= patientUntil) throw error
        }
        this.#subscriber ??= this.#subscribe()
        if (!isWoken) await sleep(Math.min(sleepMs, giveUpAt - performance.now()))
        // A lease handed over began after this try was sent. If that is long ago, a try restarts it.
        const isFresh = performance.now() - askedAt < claim.leaseMs * maxChargedShare
        const isAnswered = answeredAt !== undefined && answeredAt >= askedAt
        if (handedFence && isFresh && isAnswered) {
          return { granted: true, fence: handedFence, followsLapse: false, askedAt }
        }
        isWoken = false
        handedFence = undefined
        askedAt = performance.now()
        trying = this.#store.acquire(claim, true)
      }
    } finally {
      this.#claims.delete(claim.owner)
      if (claim.ticket !== 0) this.#lastWaitEndedAt = performance.now()
    }
  }

  close(): void {
    clearInterval(this.#checkTimer)
    if (this.#subscriber) dropRedis(this.#subscriber)
    this.#subscriber = undefined
    this.#checkTimer = undefined
  }

  #hear(message: string): void {
    const [owner = '', tries, fence] = message.split(' ')
    const claim = this.#claims.get(owner)
    // A lease that was handed over before the latest try may have ended since.
    claim?.wake?.(Number(tries) === claim.tries ? Number(fence) : undefined)
  }

  #subscribe(): Redis | Cluster {
    const subscriber = createRedis(this.#source)
    // Whatever was published before a subscription, or between two, is gone: everyone looks again.
    const listen = () => {
      subscriber.subscribe(this.#store.channel).then(
        () => {
          for (const claim of this.#claims.values()) claim?.wake?.()
        },
        // Waiters still look whenever they keep their place.
        () => {},
      )
    }
    subscriber.on('message', (_channel, message: string) => this.#hear(message))
    subscriber.on('ready', listen)
    if (subscriber.status === 'ready') listen()
    if (subscriber.status === 'wait') subscriber.connect().catch(() => {})

    this.#checkTimer = this.#watch(subscriber)
    return subscriber
  }

  /** Drops the subscriber once it is idle or silent. A waiter opens another when it next looks. */
  #watch(subscriber: Redis | Cluster): NodeJS.Timeout {
    let silentChecks = 0
    const onAnswer = () => {
      silentChecks = 0
    }
    return setInterval(() => {
      const isDead = silentChecks >= maxSilentChecks || subscriber.status === 'end'
      if (isDead || this.#isIdle()) return this.close()
      // Not PING, which a Cluster would send over another connection.
      if (subscriber.status === 'ready' && silentChecks++ === 0)
        subscriber.subscribe(this.#store.channel).then(onAnswer, onAnswer)
    }, checkSubscriberEveryMs).unref()
  }

  #isIdle(): boolean {
    if (performance.now() - this.#lastWaitEndedAt < idleSubscriberMs) return false
    return ![...this.#claims.values()].some((claim) => claim?.ticket)
  }
}
