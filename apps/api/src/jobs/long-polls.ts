import type { ServerResponse } from 'node:http'
import type { Job } from '@inturn/client'
import type { Gateway } from '@inturn/core'
import type { Capacity } from '../limits/capacity.ts'

/** Tracks the requests that wait for a job to end, so that they can all be answered at shutdown. */
export class LongPolls {
  readonly #gateway: Gateway
  readonly #capacity: Capacity
  readonly #open = new Set<() => void>()
  #closed = false

  constructor(gateway: Gateway, capacity: Capacity) {
    this.#capacity = capacity
    this.#gateway = gateway
  }

  get closed(): boolean {
    return this.#closed
  }

  /**
   * Returns the job once it has ended. Returns the job unchanged if time runs out, the client
   * disconnects or the server closes. Returns undefined immediately if too many connections are
   * open.
   */
  async wait(job: Job, waitMs: number, response: ServerResponse): Promise<Job | undefined> {
    if (job.status !== 'pending' || waitMs === 0 || this.#closed || response.destroyed) return job
    const closeConnection = this.#capacity.openConnection()
    if (!closeConnection) return undefined
    const controller = new AbortController()
    const end = (): void => controller.abort()
    const timer = setTimeout(end, waitMs)
    response.once('close', end)
    this.#open.add(end)
    try {
      return await this.#gateway.outcome(job, controller.signal)
    } catch (error) {
      if (controller.signal.aborted) return job
      throw error
    } finally {
      closeConnection()
      clearTimeout(timer)
      response.off('close', end)
      this.#open.delete(end)
    }
  }

  close(): void {
    this.#closed = true
    for (const end of this.#open) end()
  }
}
