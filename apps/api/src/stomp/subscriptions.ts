import { limits, type Problem, ProblemError } from '@inturn/client'
import type { Watch } from '@inturn/core'
import { AccessMonitor, withCheckTimeout } from '../callers/access.ts'
import { deliverEvents, eventNumberOf, flagOf } from '../events/deliveries.ts'
import type { SessionContext } from './context.ts'
import {
  type Content,
  encodeFrame,
  type Frame,
  type FrameHeaders,
  jsonContent,
  problemContent,
  protocolError,
  requiredHeader,
} from './frame.ts'

interface Subscription {
  id: string
  destination: string
  abortController: AbortController
}

const jobsDestination = '/user/jobs'
const keysPrefix = '/keys/'

/**
 * The subscriptions of one connection, each to a key's events or to the outcomes at `/user/jobs`.
 */
export class Subscriptions {
  readonly #session: SessionContext
  readonly #byId = new Map<string, Subscription>()
  #messagesSent = 0

  constructor(session: SessionContext) {
    this.#session = session
    session.writer.signal.addEventListener('abort', () => {
      for (const id of this.#byId.keys()) this.remove(id)
    })
  }

  get wantOutcomes(): boolean {
    return this.#jobSubscriptions().length > 0
  }

  /**
   * Handles a SUBSCRIBE. It throws only for a protocol error, and reports other problems in a
   * MESSAGE.
   */
  async add(
    frame: Frame,
    acknowledge: (extraHeaders?: FrameHeaders) => Promise<void>,
  ): Promise<void> {
    const id = requiredHeader(frame, 'id')
    const destination = requiredHeader(frame, 'destination')
    if (this.#byId.has(id)) throw protocolError(`The subscription id ${id} is in use.`)
    const subscription = { id, destination, abortController: new AbortController() }
    this.#byId.set(id, subscription)
    try {
      this.#check(frame)
      if (destination === jobsDestination) return await acknowledge()
      const withJobId = flagOf('with-job-id', frame.headers.get('with-job-id'))
      const { watch, access } = await this.#watch(subscription, frame.headers.get('after'))
      // The receipt goes before any event. Otherwise a client that tracks its position would be
      // moved back by the receipt's `after`.
      await acknowledge({ after: watch.after })
      void this.#relay(subscription, watch, access, withJobId)
    } catch (error) {
      const problem = this.#session.problemFor(error)
      await this.#end(subscription, problem)
      await acknowledge({ problem: problem.code })
    }
  }

  /** An unknown id is not an error, because the server may have just ended that subscription. */
  remove(id: string): void {
    this.#byId.get(id)?.abortController.abort()
    this.#byId.delete(id)
  }

  endAll(problem: Problem): void {
    for (const subscription of this.#byId.values()) void this.#end(subscription, problem)
  }

  async sendToJobSubscribers(content: Content): Promise<void> {
    for (const subscription of this.#jobSubscriptions()) await this.#deliver(subscription, content)
  }

  #jobSubscriptions(): Subscription[] {
    return [...this.#byId.values()].filter(({ destination }) => destination === jobsDestination)
  }

  #check({ headers }: Frame): void {
    if (this.#byId.size > limits.maxSubscriptions) {
      const detail = `A connection can have at most ${limits.maxSubscriptions} subscriptions.`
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
  ): Promise<{ watch: Watch; access: AccessMonitor }> {
    const { destination, abortController } = subscription
    const { signal } = abortController
    const { gateway, problemFor } = this.#session
    if (!destination.startsWith(keysPrefix)) {
      throw new ProblemError('not_found', `Subscribe to ${keysPrefix}{key} or ${jobsDestination}.`)
    }
    const key = destination.slice(keysPrefix.length)
    const check = (): Promise<void> => gateway.checkWatch(key, this.#session.caller)
    const onLost = (error: unknown): void => void this.#end(subscription, problemFor(error))

    await withCheckTimeout(check())
    const watch = await gateway.watch(key, { after: eventNumberOf('after', after), signal })
    return { watch, access: new AccessMonitor(gateway, { check, onLost, signal }) }
  }

  async #relay(
    subscription: Subscription,
    watch: Watch,
    keyAccess: AccessMonitor,
    withJobId: boolean,
  ): Promise<void> {
    const { access: callerAccess, capacity } = this.#session
    const room = { budget: capacity.deliveries, signal: subscription.abortController.signal }
    try {
      await deliverEvents(watch, room, async (events) => {
        for (const { id, type, dataJson, jobId } of events) {
          while (callerAccess.isSuspended || keyAccess.isSuspended) {
            if (!(await callerAccess.waitUntilAllowed()) || !(await keyAccess.waitUntilAllowed()))
              return false
          }
          const content = jsonContent(dataJson, {
            'event-id': id,
            'event-type': type,
            ...(withJobId && { 'job-id': jobId }),
          })
          await this.#deliver(subscription, content)
        }
        return true
      })
    } catch (error) {
      await this.#end(subscription, this.#session.problemFor(error))
    }
  }

  async #end(subscription: Subscription, problem: Problem): Promise<void> {
    if (subscription.abortController.signal.aborted) return
    const delivered = this.#deliver(subscription, problemContent(problem))
    this.remove(subscription.id)
    await delivered
  }

  async #deliver(
    { id, destination, abortController }: Subscription,
    content: Content,
  ): Promise<void> {
    if (abortController.signal.aborted) return
    const address = { subscription: id, destination, 'message-id': ++this.#messagesSent }
    const frame = encodeFrame('MESSAGE', { ...address, ...content.headers }, content.body)
    await this.#session.writer.send(frame)
  }
}
