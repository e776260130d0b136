import { EventEmitter, once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { createHttp, type Http, type Reply } from '@inturn/test-support/http'
import type { Operation, Request, Told } from './history.ts'
import { adminToken } from './rig/rig.ts'
import { operationOf } from './workload.ts'

/** Shorter than the longest freeze, so that some requests are given up and still take effect. */
const requestTimeoutMs = 2_000
const retryMs = 50
/** Many times the longest fault. What takes longer is stuck. */
export const stuckAfterMs = 60_000

/** Sends requests until they are answered, and records each with its operation. */
export class Sender {
  readonly operations: Operation[] = []
  ended = 0
  readonly #http: Http
  readonly #abandoned: AbortSignal
  /** A repeat that arrived after its job was pruned would rightly be a new job. */
  readonly #repeatWithinMs: number
  readonly #changes = new EventEmitter()

  constructor(urls: () => string[], abandoned: AbortSignal, retentionMs = Infinity) {
    this.#http = createHttp(urls)
    this.#abandoned = abandoned
    this.#repeatWithinMs = retentionMs / 4
  }

  /** Enters the operation in the history, with the follow-ups that it may come to have. */
  add(operation: Operation): void {
    this.operations.push(operation)
    const { followUp, label } = operation.input
    if (followUp) this.add(operationOf({ ...followUp, origin: 'follow-up', parent: label }))
  }

  /** Gives the job, unless it was turned down or is in doubt. */
  submit(operation: Operation): Promise<Told | undefined> {
    this.add(operation)
    return this.post(operation, 'submit')
  }

  post(operation: Operation, purpose: 'submit' | 'repeat' | 'conflict') {
    const { mutation, input, delayMs, expiresInMs, requests } = operation
    const body = purpose === 'conflict' ? { ...input, cents: input.cents + 1 } : input
    const timing = Object.entries({ delayMs, expiresInMs }).filter(([, ms]) => ms)
    const path = `/mutations/${mutation}?${timing.map((pair) => pair.join('=')).join('&')}`
    const firstAt = Math.min(performance.now(), ...requests.map(({ beganAt }) => beganAt))
    const send = () => this.send('POST', path, { 'idempotency-key': input.label }, body)
    return this.insist(operation, purpose, send, firstAt + this.#repeatWithinMs)
  }

  read(operation: Operation, id: string): Promise<Told | undefined> {
    return this.insist(operation, 'read', () =>
      this.send('GET', `/jobs/${id}`, { prefer: 'wait=1' }),
    )
  }

  cancel(operation: Operation, id: string, purpose: 'cancel' | 'operator cancel') {
    const path = `${purpose === 'cancel' ? '' : '/admin'}/jobs/${id}`
    return this.insist(operation, purpose, () => this.send('DELETE', path))
  }

  /** Gives the job once it has ended, unless it was pruned first. */
  async follow(operation: Operation, accepted: Told | undefined): Promise<Told | undefined> {
    if (!accepted) return undefined
    const giveUpAt = performance.now() + (operation.delayMs ?? 0) + stuckAfterMs
    let job: Told | undefined = accepted
    while (job?.status === 'pending') {
      if (performance.now() > giveUpAt) throw stuck(operation)
      job = await this.read(operation, job.id)
    }
    this.ended++
    this.#changes.emit('ended')
    return job
  }

  /** Resolves once this many more jobs have ended. */
  async seeEnd(count: number): Promise<void> {
    const target = this.ended + count
    while (this.ended < target) await once(this.#changes, 'ended', { signal: this.#abandoned })
  }

  /** Sends until an answer below 500 comes, or until `stopAt`, and gives the job in it, if any. */
  async insist(
    operation: Operation,
    purpose: Request['purpose'],
    send: () => Promise<Reply>,
    stopAt = Infinity,
  ): Promise<Told | undefined> {
    const giveUpAt = performance.now() + stuckAfterMs
    while (performance.now() < stopAt) {
      if (performance.now() > giveUpAt) throw stuck(operation)
      const { status, job } = await this.once(operation, purpose, send)
      if (status && status < 500) return job
      await sleep(retryMs)
    }
    return undefined
  }

  async once(operation: Operation, purpose: Request['purpose'], send: () => Promise<Reply>) {
    const beganAt = performance.now()
    const answer = await send().then(describeReply, (error) => ({
      problem: String(error.cause ?? error),
    }))
    const request: Request = { purpose, beganAt, endedAt: performance.now(), ...answer }
    operation.requests.push(request)
    return request
  }

  /** Throws at once if the run is over, and rejects if no answer comes. */
  send(method: string, path: string, more: Record<string, string> = {}, body?: unknown) {
    this.#abandoned.throwIfAborted()
    const headers = { ...more }
    if (path.startsWith('/admin')) headers.authorization = `Bearer ${adminToken}`
    if (body) headers['content-type'] = 'application/json'
    const init = { method, headers, body: JSON.stringify(body) }
    return this.#http.send(path, init, { signal: AbortSignal.timeout(requestTimeoutMs) })
  }
}

function stuck({ input }: Operation): Error {
  return new Error(`${input.label} on ${input.accounts} was stuck for ${stuckAfterMs} ms.`)
}

function describeReply({ status, headers, body }: Reply): Partial<Request> {
  if (status >= 300) return { status, problem: body.code }
  // `/admin` gives null for what callers are not shown at all.
  const [result, error, finishedAt] = [body.result, body.error, body.finishedAt].map(
    (value) => value ?? undefined,
  )
  const job = {
    id: body.id,
    status: body.status,
    attempts: body.attempts,
    result,
    error,
    finishedAt,
  }
  return { status, job, replayed: headers.has('idempotent-replayed') }
}
