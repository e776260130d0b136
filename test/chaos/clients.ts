import { EventEmitter, once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { atOnce, fromClients } from '../support/crowd.ts'
import type { Http, Reply, SendOptions } from '../support/http.ts'
import type { Operation, Request, Told } from './history.ts'
import type { Random } from './random.ts'
import { lastJobOn, openingAccounts, type Plan, planJob } from './workload.ts'

const clientCount = 6
/** A client sends on once a job is accepted. Those still in line are what tests the order. */
const openJobsPerClient = 6
const waitSeconds = 1
/** Shorter than the longest freeze, so that some requests are given up and still take effect. */
const requestTimeoutMs = 2_000
const retryMs = 50
/** Many times the longest fault. A job that takes longer is stuck. */
const jobTimeoutMs = 60_000

/** Clients that retry until they are answered, and record every request. */
export class Clients {
  readonly operations: Operation[] = []
  ended = 0
  readonly #http: Http
  readonly #abandoned: AbortSignal
  readonly #changes = new EventEmitter()
  #isFinishing = false

  constructor(http: Http, abandoned: AbortSignal) {
    this.#http = http
    this.#abandoned = abandoned
  }

  /** Resolves after `finish`, once every job has ended, and a last one on each account. Rejects if one is stuck. */
  async run(random: Random): Promise<void> {
    await atOnce(clientCount, (index) => this.#runClient(`c${index}`, random.fork()))
    await Promise.all(
      openingAccounts.map(async ({ id }) => {
        const operation = lastJobOn(id)
        this.operations.push(operation)
        const job = await this.#post(operation, 'submit', deadline())
        await this.#follow({ operation, thinkMs: 0, sequel: undefined }, job, deadline())
      }),
    )
  }

  finish(): void {
    this.#isFinishing = true
  }

  /** Resolves once this many more jobs have ended. */
  async seeEnd(count: number): Promise<void> {
    const target = this.ended + count
    while (this.ended < target) await once(this.#changes, 'ended', { signal: this.#abandoned })
  }

  /** Asks for every job once more, to see whether its final status has held. */
  async readAgain(): Promise<void> {
    const { operations } = this
    await fromClients(16, operations.length, async (index) => {
      const operation = operations[index]
      const id = operation.requests.find(({ job }) => job)?.job?.id
      if (id) await this.#read(operation, id, deadline())
    })
  }

  async #runClient(name: string, random: Random): Promise<void> {
    const open = new Set<Promise<void>>()
    for (let count = 0; !this.#isFinishing; count++) {
      const plan = planJob(`${name}-${count}`, random)
      const { operation } = plan
      await sleep(plan.thinkMs)
      this.operations.push(operation)
      const giveUpAt = deadline()
      const [job] = await Promise.all([
        this.#post(operation, 'submit', giveUpAt),
        plan.sequel === 'twin' && this.#post(operation, 'repeat', giveUpAt),
      ])
      const following = this.#follow(plan, job, giveUpAt).then(() => void open.delete(following))
      // A failure stays in the set, where the next wait finds it.
      following.catch(() => {})
      open.add(following)
      await Promise.race(open.size < openJobsPerClient ? [...open, undefined] : open)
    }
    await Promise.all(open)
  }

  async #follow({ operation, sequel }: Plan, accepted: Told | undefined, giveUpAt: number) {
    let job = accepted
    while (job?.status === 'pending') job = await this.#read(operation, job.id, giveUpAt)
    this.ended++
    this.#changes.emit('ended')
    if (sequel === 'late repeat') await this.#post(operation, 'repeat', deadline())
    if (sequel === 'conflict') await this.#post(operation, 'conflict', deadline())
  }

  #post(operation: Operation, purpose: Request['purpose'], giveUpAt: number) {
    const { mutation, input } = operation
    const body = purpose === 'conflict' ? { ...input, cents: input.cents + 1 } : input
    return this.#insist(operation, purpose, giveUpAt, (options) =>
      this.#http.post(`/mutations/${mutation}`, body, { ...options, idempotencyKey: input.label }),
    )
  }

  #read(operation: Operation, id: string, giveUpAt: number) {
    return this.#insist(operation, 'read', giveUpAt, (options) =>
      this.#http.get(`/jobs/${id}`, { ...options, waitSeconds }),
    )
  }

  /** Sends until an answer below 500 comes, and gives the job in it, if any. */
  async #insist(
    { input, requests }: Operation,
    purpose: Request['purpose'],
    giveUpAt: number,
    send: (options: SendOptions) => Promise<Reply>,
  ): Promise<Told | undefined> {
    while (performance.now() < giveUpAt) {
      this.#abandoned.throwIfAborted()
      const beganAt = performance.now()
      const answer = await send({ signal: AbortSignal.timeout(requestTimeoutMs) }).then(
        describeReply,
        (error) => ({ problem: String(error.cause ?? error) }),
      )
      const request: Request = { purpose, beganAt, endedAt: performance.now(), ...answer }
      requests.push(request)
      if (request.status && request.status < 500) return request.job
      await sleep(retryMs)
    }
    throw new Error(`${input.label} on ${input.accounts} was stuck for ${jobTimeoutMs} ms.`)
  }
}

function deadline(): number {
  return performance.now() + jobTimeoutMs
}

function describeReply({ status, headers, body }: Reply): Partial<Request> {
  if (status >= 300) return { status, problem: body.code }
  const { id, attempts, result, error, finishedAt } = body
  const job = { id, status: body.status, attempts, result, error, finishedAt }
  return { status, job, replayed: headers.has('idempotent-replayed') }
}
