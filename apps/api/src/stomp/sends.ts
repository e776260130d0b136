import { type Job, limits, ProblemError } from '@inturn/client'
import type { AcceptedInBatch, Submission } from '@inturn/core'
import { answerEach } from '../jobs/batch.ts'
import { unquoteKey } from '../jobs/headers.ts'
import { readJson } from '../jobs/json-body.ts'
import { timingOfFrame } from '../jobs/timing.ts'
import { Hold } from '../limits/budget.ts'
import { type Frame, type FrameHeaders, jsonContent, problemContent } from './frame.ts'
import type { Peer } from './peer.ts'
import type { Subscriptions } from './subscriptions.ts'

const mutationsPrefix = '/mutations/'

/** Turns one connection's SEND frames into jobs, and reports on each to `/user/jobs`. */
export class Sends {
  readonly #peer: Peer
  readonly #subscriptions: Subscriptions
  #inFlight = 0

  constructor(peer: Peer, subscriptions: Subscriptions) {
    this.#peer = peer
    this.#subscriptions = subscriptions
  }

  /** Queues the jobs in this order, and gives the headers of each frame's receipt. */
  async submit(frames: Frame[]): Promise<FrameHeaders[]> {
    const hold = new Hold(this.#peer.capacity.requests)
    const answers = await this.#record(frames, hold).finally(() => hold.close())
    const receipts: FrameHeaders[] = []
    for (const [index, answer] of answers.entries()) {
      receipts.push(await this.#report(frames[index] as Frame, answer))
    }
    return receipts
  }

  async #record(frames: Frame[], hold: Hold): Promise<(AcceptedInBatch | Error)[]> {
    const { gateway, caller } = this.#peer
    let room = limits.maxJobsInFlight - this.#inFlight
    const items = frames.map((frame) => {
      const item = readSend(frame, hold)
      return item instanceof Error || room-- > 0 ? item : tooManyJobs()
    })
    return await answerEach(items, (submissions) =>
      gateway
        .submitAll(submissions, { caller, trusted: false })
        .catch((error: unknown) => submissions.map(() => gateway.explain(error))),
    )
  }

  async #report({ headers }: Frame, answer: AcceptedInBatch | Error): Promise<FrameHeaders> {
    const echo = { 'idempotency-key': headers.get('idempotency-key') }
    if (answer instanceof Error) return await this.#refuse(answer, echo)
    const about = {
      'job-id': answer.job.id,
      'idempotent-replayed': answer.duplicate ? 'true' : undefined,
    }
    if (this.#subscriptions.wantOutcomes) void this.#follow(answer, { ...echo, ...about })
    return about
  }

  async #follow({ job, readInFull }: AcceptedInBatch, headers: FrameHeaders): Promise<void> {
    const { gateway, outlet, access, capacity } = this.#peer
    const hold = new Hold(capacity.deliveries)
    const read = readInFull ?? ((): Promise<Job> => gateway.outcome(job, outlet.signal))
    const encodeIfRoom = (ended: Job): string | undefined => {
      const json = JSON.stringify(ended)
      return hold.tryResize(json.length) ? json : undefined
    }
    this.#inFlight++
    try {
      // An outcome that finds no room is dropped, and read again once there is some.
      let json = readInFull ? undefined : await read().then(encodeIfRoom)
      if (json === undefined) {
        await hold.waitFor(limits.maxResultBytes, outlet.signal)
        outlet.signal.throwIfAborted()
        json = JSON.stringify(await read())
        hold.resize(json.length)
      }
      const content = jsonContent(json, headers)
      if (await access.holds()) await this.#subscriptions.tellOfJob(content)
    } catch (error) {
      if (!outlet.signal.aborted) await this.#refuse(error, headers)
    }
    hold.close()
    this.#inFlight--
  }

  async #refuse(error: unknown, headers: FrameHeaders): Promise<FrameHeaders> {
    const problem = this.#peer.problemFor(error)
    await this.#subscriptions.tellOfJob(problemContent(problem, headers))
    return { problem: problem.code }
  }
}

function readSend(frame: Frame, hold: Hold): Submission | Error {
  const { headers, body } = frame
  const destination = headers.get('destination') as string
  if (!destination.startsWith(mutationsPrefix)) {
    return new ProblemError('not_found', `Send to ${mutationsPrefix}{name}.`)
  }
  // Few STOMP clients name a content type, and no HTML form can send a frame.
  const asHttp = { 'content-type': 'application/json', ...Object.fromEntries(headers) }
  try {
    const { value: input, assertExact } = readJson(asHttp, body, hold)
    assertExact(input)
    const mutation = destination.slice(mutationsPrefix.length)
    const idempotencyKey = unquoteKey(headers.get('idempotency-key'))
    return { mutation, input, idempotencyKey, headers: asHttp, ...timingOfFrame(frame) }
  } catch (problem) {
    return problem as Error
  }
}

function tooManyJobs(): ProblemError {
  const detail = `A connection may wait for ${limits.maxJobsInFlight} outcomes. Send this again once some have come.`
  return new ProblemError('too_many_jobs', detail)
}
