import type { Cluster, Redis } from 'ioredis'
import { RedisUnreachableError } from './errors.ts'
import { createRedis, dropRedis, type RedisSource } from './redis-client.ts'
import { keepPlaceEveryMs, placeMs } from './scripts/prelude.ts'
import type { Blocked, Claim, Grant, LeaseStore } from './store.ts'

const retryOutageMs = 100
const idleSubscriberMs = 2_000

/** The claims of one client that wait for keys, and the subscriber connection that wakes them. */
export class WaitingRoom {
  readonly #store: LeaseStore
  readonly #source: RedisSource
  readonly #claims = new Map<string, Claim>()
  #subscriber: Redis | Cluster | undefined
  #idleTimer: NodeJS.Timeout | undefined

  constructor(store: LeaseStore, source: RedisSource) {
    this.#store = store
    this.#source = source
  }

  /** Tries until granted, withdrawn or out of time. The caller withdraws a claim left blocked. */
  async wait(claim: Claim, waitMs: number): Promise<Grant | Blocked> {
    const giveUpAt = performance.now() + waitMs
    let answeredAt: number | undefined
    let isWoken = false
    let endSleep: (() => void) | undefined
    // Listen from before the first try: the wake-up can overtake its reply.
    claim.wake = () => {
      isWoken = true
      endSleep?.()
    }
    this.#claims.set(claim.owner, claim)

    try {
      for (;;) {
        isWoken = false
        let sleepMs = retryOutageMs
        try {
          const answer = await this.#store.acquire(claim, true)
          answeredAt = performance.now()
          if (answer.granted || claim.isWithdrawn || answeredAt >= giveUpAt) return answer
          // Nobody announces an expiry, so be back for it.
          sleepMs = Math.min(answer.blockedMs + 1, keepPlaceEveryMs)
        } catch (error) {
          // A waiter sits out an outage for as long as Redis would keep its place.
          const patientUntil = answeredAt ? Math.min(answeredAt + placeMs, giveUpAt) : 0
          const isOutage = error instanceof RedisUnreachableError
          if (!isOutage || claim.isWithdrawn || performance.now() >= patientUntil) throw error
        }
        this.#subscriber ??= this.#subscribe()
        if (isWoken) continue
        await new Promise<void>((resolve) => {
          const delayMs = Math.min(sleepMs, giveUpAt - performance.now())
          const timer = setTimeout(resolve, Math.max(1, Math.ceil(delayMs)))
          endSleep = () => {
            clearTimeout(timer)
            resolve()
          }
        })
      }
    } finally {
      this.#claims.delete(claim.owner)
      if (claim.ticket !== 0) this.#idleTimer?.refresh()
    }
  }

  close(): void {
    clearInterval(this.#idleTimer)
    if (this.#subscriber) dropRedis(this.#subscriber)
    this.#subscriber = undefined
    this.#idleTimer = undefined
  }

  #subscribe(): Redis | Cluster {
    const subscriber = createRedis(this.#source)
    // Whatever was published before a subscription, or between two, is gone: everyone looks again.
    const listen = () => {
      subscriber.subscribe(this.#store.channel).then(
        () => {
          for (const claim of this.#claims.values()) claim.wake?.()
        },
        // Waiters still look whenever they keep their place.
        () => {},
      )
    }
    subscriber.on('message', (_channel, owner: string) => this.#claims.get(owner)?.wake?.())
    subscriber.on('ready', listen)
    if (subscriber.status === 'ready') listen()
    if (subscriber.status === 'wait') subscriber.connect().catch(() => {})

    this.#idleTimer = setInterval(() => {
      if (![...this.#claims.values()].some((claim) => claim.ticket !== 0)) this.close()
    }, idleSubscriberMs).unref()
    return subscriber
  }
}
