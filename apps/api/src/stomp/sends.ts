import { limits, ProblemError } from '#client'
import type { Accepted, Submission } from '#core'
import { answerEach } from '../jobs/batch.ts'
import { unquoteKey } from '../jobs/headers.ts'
import { readJson } from '../jobs/json-body.ts'
import { timingOfFrame } from '../jobs/timing.ts'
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
    const { gateway, caller } = this.#peer
    let room = limits.maxJobsInFlight - this.#inFlight
    const items = frames.map((frame) => {
      const item = readSend(frame)
      return item instanceof Error || room-- > 0 ? item : tooManyJobs()
    })
    const answers = await answerEach(items, (submissions) =>
      gateway
        .submitAll(submissions, { caller, trusted: false })
        .catch((error: unknown) => submissions.map(() => gateway.explain(error))),
    )

    const receipts: FrameHeaders[] = []
    for (const [index, answer] of answers.entries()) {
      receipts.push(await this.#report(frames[index] as Frame, answer))
    }
    return receipts
  }

  async #report({ headers }: Frame, answer: Accepted | Error): Promise<FrameHeaders> {
    const echo = { 'idempotency-key': headers.get('idempotency-key') }
    if (answer instanceof Error) return await this.#refuse(answer, echo)
    const about = {
      'job-id': answer.job.id,
      'idempotent-replayed': answer.duplicate ? 'true' : undefined,
    }
    if (this.#subscriptions.wantOutcomes) void this.#follow(answer, { ...echo, ...about })
    return about
  }

  async #follow({ job }: Accepted, headers: FrameHeaders): Promise<void> {
    const { gateway, outlet, access } = this.#peer
    this.#inFlight++
    try {
      const ended = await gateway.outcome(job, outlet.signal)
      const content = jsonContent(JSON.stringify(ended), headers)
      if (await access.holds()) await this.#subscriptions.tellOfJob(content)
    } catch (error) {
      if (!outlet.signal.aborted) await this.#refuse(error, headers)
    }
    this.#inFlight--
  }

  async #refuse(error: unknown, headers: FrameHeaders): Promise<FrameHeaders> {
    const problem = this.#peer.problemFor(error)
    await this.#subscriptions.tellOfJob(problemContent(problem, headers))
    return { problem: problem.code }
  }
}

function readSend(frame: Frame): Submission | Error {
  const { headers, body } = frame
  const destination = headers.get('destination') as string
  if (!destination.startsWith(mutationsPrefix)) {
    return new ProblemError('not_found', `Send to ${mutationsPrefix}{name}.`)
  }
  // Few STOMP clients name a content type, and no HTML form can send a frame.
  const asHttp = { 'content-type': 'application/json', ...Object.fromEntries(headers) }
  try {
    const { value: input, assertExact } = readJson(asHttp, body)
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
