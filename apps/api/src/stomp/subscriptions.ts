import { limits, type Problem, ProblemError } from '@inturn/client'
import type { Watch } from '@inturn/core'
import { Access, inTime } from '../callers/access.ts'
import { deliverEvents } from '../events/deliveries.ts'
import { eventNumberOf } from '../events/event-number.ts'
import {
  type Content,
  encodeFrame,
  type Frame,
  type FrameHeaders,
  jsonContent,
  problemContent,
  protocolFault,
  requiredHeader,
} from './frame.ts'
import type { Peer } from './peer.ts'

interface Subscription {
  id: string
  destination: string
  ending: AbortController
}

const jobsDestination = '/user/jobs'
const keysPrefix = '/keys/'

/** What one connection is subscribed to. */
export class Subscriptions {
  readonly #peer: Peer
  readonly #byId = new Map<string, Subscription>()
  #messagesSent = 0

  constructor(peer: Peer) {
    this.#peer = peer
    peer.outlet.signal.addEventListener('abort', () => {
      for (const id of this.#byId.keys()) this.remove(id)
    })
  }

  get wantOutcomes(): boolean {
    return this.#toJobs().length > 0
  }

  /** Throws only for a fault of protocol. */
  async add(frame: Frame, acknowledge: (about?: FrameHeaders) => Promise<void>): Promise<void> {
    const id = requiredHeader(frame, 'id')
    const destination = requiredHeader(frame, 'destination')
    if (this.#byId.has(id)) throw protocolFault(`The subscription id ${id} is in use.`)
    const subscription = { id, destination, ending: new AbortController() }
    this.#byId.set(id, subscription)
    try {
      this.#check(frame)
      if (destination === jobsDestination) return await acknowledge()
      const { watch, access } = await this.#watch(subscription, frame.headers.get('after'))
      // First, or a client that resumes from the receipt's `after` would be set back by it.
      await acknowledge({ after: watch.after })
      void this.#relay(subscription, watch, access)
    } catch (error) {
      const problem = this.#peer.problemFor(error)
      await this.#end(subscription, problem)
      await acknowledge({ problem: problem.code })
    }
  }

  /** An unknown id is no fault: the server may just have ended that subscription. */
  remove(id: string): void {
    this.#byId.get(id)?.ending.abort()
    this.#byId.delete(id)
  }

  endAll(problem: Problem): void {
    for (const subscription of this.#byId.values()) void this.#end(subscription, problem)
  }

  async tellOfJob(content: Content): Promise<void> {
    for (const subscription of this.#toJobs()) await this.#deliver(subscription, content)
  }

  #toJobs(): Subscription[] {
    return [...this.#byId.values()].filter(({ destination }) => destination === jobsDestination)
  }

  #check({ headers }: Frame): void {
    if (this.#byId.size > limits.maxSubscriptions) {
      const detail = `A connection may have ${limits.maxSubscriptions} subscriptions.`
      throw new ProblemError('too_many_subscriptions', detail)
    }
    if ((headers.get('ack') ?? 'auto') !== 'auto') {
      const detail = 'Only ack:auto is supported. To resume, subscribe with the header after.'
      throw new ProblemError('invalid_request', detail)
    }
  }

  async #watch(
    subscription: Subscription,
    after: string | undefined,
  ): Promise<{ watch: Watch; access: Access }> {
    const { destination, ending } = subscription
    const { signal } = ending
    const { gateway, problemFor } = this.#peer
    if (!destination.startsWith(keysPrefix)) {
      throw new ProblemError('not_found', `Subscribe to ${keysPrefix}{key} or ${jobsDestination}.`)
    }
    const key = destination.slice(keysPrefix.length)
    const check = (): Promise<void> => gateway.checkWatch(key, this.#peer.caller)
    const onLost = (error: unknown): void => void this.#end(subscription, problemFor(error))

    await inTime(check())
    const watch = await gateway.watch(key, { after: eventNumberOf('after', after), signal })
    return { watch, access: new Access(gateway, { check, onLost, signal }) }
  }

  async #relay(subscription: Subscription, watch: Watch, toKey: Access): Promise<void> {
    const { access: asCaller, capacity } = this.#peer
    const room = { budget: capacity.deliveries, signal: subscription.ending.signal }
    try {
      await deliverEvents(watch, room, async (events) => {
        for (const { id, type, dataJson } of events) {
          while (asCaller.isSuspended || toKey.isSuspended) {
            if (!(await asCaller.holds()) || !(await toKey.holds())) return false
          }
          const content = jsonContent(dataJson, { 'event-id': id, 'event-type': type })
          await this.#deliver(subscription, content)
        }
        return true
      })
    } catch (error) {
      await this.#end(subscription, this.#peer.problemFor(error))
    }
  }

  async #end(subscription: Subscription, problem: Problem): Promise<void> {
    if (subscription.ending.signal.aborted) return
    const delivered = this.#deliver(subscription, problemContent(problem))
    this.remove(subscription.id)
    await delivered
  }

  async #deliver({ id, destination, ending }: Subscription, content: Content): Promise<void> {
    if (ending.signal.aborted) return
    const address = { subscription: id, destination, 'message-id': ++this.#messagesSent }
    const frame = encodeFrame('MESSAGE', { ...address, ...content.headers }, content.body)
    await this.#peer.outlet.send(frame)
  }
}
