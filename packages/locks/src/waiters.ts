/*
 * Waiters holds the requests of one client that wait for keys. Redis keeps their order. Each request
 * sleeps until a release wakes it through pub/sub, and then tries again. It also tries once a second,
 * which tells Redis that it is alive and makes up for a lost message. A release may instead hand the
 * key straight to the request, and the message then carries the fence.
 */
import type { Cluster, Redis } from 'ioredis'
import { RedisUnreachableError } from './errors.ts'
import type { Blocked, Grant, LeaseRequest, LeaseStore } from './lease-store.ts'
import { heartbeatEveryMs, waiterTtlMs } from './lua-helpers.ts'
import { createRedis, disconnectRedis, type RedisSource } from './redis-client.ts'

const retryOutageMs = 100
const idleSubscriberMs = 2_000
const checkSubscriberEveryMs = 1_000
const maxSilentChecks = 2
/** A lease that was handed over is used as it is if at most this fraction of it may have passed. */
const maxElapsedFraction = 0.1

export class Waiters {
  readonly #store: LeaseStore
  readonly #source: RedisSource
  readonly #requests = new Map<string, LeaseRequest>()
  #subscriber: Redis | Cluster | undefined
  #checkTimer: NodeJS.Timeout | undefined
  #lastWaitEndedAt = 0

  constructor(store: LeaseStore, source: RedisSource) {
    this.#store = store
    this.#source = source
    store.onMessage = (message) => this.#onMessage(message)
  }

  get size(): number {
    return this.#requests.size
  }

  /** Tries until the request is granted, cancelled or out of time. The caller cancels a blocked one. */
  async wait(request: LeaseRequest, waitMs: number): Promise<Grant | Blocked> {
    let askedAt = performance.now()
    const giveUpAt = askedAt + waitMs
    let answeredAt: number | undefined
    let isWoken = false
    let handedFence: number | undefined
    let endSleep: (() => void) | undefined
    // Listen before the first attempt, because a wake-up can arrive before its reply.
    request.wake = (fence) => {
      handedFence ??= fence
      isWoken = true
      endSleep?.()
    }
    this.#requests.set(request.owner, request)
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
          const answer = await this.#store.acquire(request, true)
          if (answer.granted) return answer
          answeredAt = performance.now()
          if (request.isCancelled || answeredAt >= giveUpAt) return answer
          // No message announces that a lease has expired, so wake up in time for that.
          sleepMs = Math.min(answer.blockedMs + 1, heartbeatEveryMs)
          if (request.outerKeys.length > 0 && (await this.#store.moveUp(request))) isWoken = true
        } catch (error) {
          // A waiter keeps trying through an outage for as long as Redis would keep it queued.
          const retryUntil = answeredAt ? Math.min(answeredAt + waiterTtlMs, giveUpAt) : 0
          const isOutage = error instanceof RedisUnreachableError
          if (!isOutage || request.isCancelled || performance.now() >= retryUntil) throw error
        }
        this.#subscriber ??= this.#subscribe()
        if (!isWoken) await sleep(Math.min(sleepMs, giveUpAt - performance.now()))
        // A lease that was handed over began at some time after the last attempt was sent. If that was
        // long ago, another attempt restarts the lease, or finds out that it has expired.
        const isFresh = performance.now() - askedAt < request.leaseMs * maxElapsedFraction
        const isAnswered = answeredAt !== undefined && answeredAt >= askedAt
        if (handedFence && isFresh && isAnswered) {
          return { granted: true, fence: handedFence, followsExpiredLease: false, askedAt }
        }
        isWoken = false
        handedFence = undefined
        askedAt = performance.now()
      }
    } finally {
      this.#requests.delete(request.owner)
      if (request.ticket !== 0) this.#lastWaitEndedAt = performance.now()
    }
  }

  close(): void {
    clearInterval(this.#checkTimer)
    if (this.#subscriber) disconnectRedis(this.#subscriber)
    this.#subscriber = undefined
    this.#checkTimer = undefined
  }

  #onMessage(message: string): void {
    const [owner = '', attempt, fence] = message.split(' ')
    const request = this.#requests.get(owner)
    // A lease that was handed over before the latest attempt may have ended since, so its fence is
    // ignored.
    request?.wake?.(Number(attempt) === request.attempts ? Number(fence) : undefined)
  }

  #subscribe(): Redis | Cluster {
    const subscriber = createRedis(this.#source)
    // Messages that were published while there was no subscription are lost, so all try again.
    const listen = () => {
      subscriber.subscribe(this.#store.channel).then(
        () => {
          for (const request of this.#requests.values()) request.wake?.()
        },
        // Without a subscription, waiters still try again once a second.
        () => {},
      )
    }
    subscriber.on('message', (_channel, message: string) => this.#onMessage(message))
    subscriber.on('ready', listen)
    if (subscriber.status === 'ready') listen()
    if (subscriber.status === 'wait') subscriber.connect().catch(() => {})

    this.#checkTimer = this.#watch(subscriber)
    return subscriber
  }

  /** Drops the subscriber once it is idle or silent. A waiter's next attempt opens another. */
  #watch(subscriber: Redis | Cluster): NodeJS.Timeout {
    let silentChecks = 0
    const onAnswer = () => {
      silentChecks = 0
    }
    return setInterval(() => {
      const isDead = silentChecks >= maxSilentChecks || subscriber.status === 'end'
      if (isDead || this.#isIdle()) return this.close()
      // SUBSCRIBE serves as the ping, because a Cluster would send PING over another connection.
      if (subscriber.status === 'ready' && silentChecks++ === 0)
        subscriber.subscribe(this.#store.channel).then(onAnswer, onAnswer)
    }, checkSubscriberEveryMs).unref()
  }

  #isIdle(): boolean {
    if (performance.now() - this.#lastWaitEndedAt < idleSubscriberMs) return false
    return ![...this.#requests.values()].some((request) => request.ticket !== 0)
  }
}
