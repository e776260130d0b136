import { type Job, limits, ProblemError } from '@inturn/client'
import type { AcceptedInBatch, Submission } from '@inturn/core'
import { submitValidItems } from '../jobs/batch.ts'
import { readJson } from '../jobs/json-body.ts'
import { timingOfFrame, unquoteKey } from '../jobs/submit-options.ts'
import { Reservation } from '../limits/budget.ts'
import { retryAfterOf } from '../problems.ts'
import type { SessionContext } from './context.ts'
import { type Frame, type FrameHeaders, jsonContent, problemContent } from './frame.ts'
import type { Subscriptions } from './subscriptions.ts'

const mutationsPrefix = '/mutations/'

/** Turns one connection's SEND frames into jobs, and reports on each to `/user/jobs`. */
export class SendHandler {
  readonly #session: SessionContext
  readonly #subscriptions: Subscriptions
  #inFlight = 0

  constructor(session: SessionContext, subscriptions: Subscriptions) {
    this.#session = session
    this.#subscriptions = subscriptions
  }

  /** Submits the jobs in this order, and returns the headers for each frame's receipt. */
  async submit(frames: Frame[]): Promise<FrameHeaders[]> {
    const reservation = new Reservation(this.#session.capacity.requests)
    const answers = await this.#record(frames, reservation).finally(() => reservation.close())
    const receipts: FrameHeaders[] = []
    for (const [index, answer] of answers.entries()) {
      receipts.push(await this.#report(frames[index] as Frame, answer))
    }
    return receipts
  }

  async #record(frames: Frame[], reservation: Reservation): Promise<(AcceptedInBatch | Error)[]> {
    const { gateway, caller } = this.#session
    let room = limits.maxJobsInFlight - this.#inFlight
    const items = frames.map((frame) => {
      const item = readSend(frame, reservation)
      return item instanceof Error || room-- > 0 ? item : tooManyJobs()
    })
    return await submitValidItems(items, (submissions) =>
      gateway
        .submitAll(submissions, { caller, trusted: false })
        .catch((error: unknown) => submissions.map(() => gateway.toProblem(error))),
    )
  }

  async #report({ headers }: Frame, answer: AcceptedInBatch | Error): Promise<FrameHeaders> {
    const echo = { 'idempotency-key': headers.get('idempotency-key') }
    if (answer instanceof Error) return await this.#refuse(answer, echo)
    const extraHeaders = {
      'job-id': answer.job.id,
      'idempotent-replayed': answer.duplicate ? 'true' : undefined,
    }
    if (this.#subscriptions.wantOutcomes) void this.#follow(answer, { ...echo, ...extraHeaders })
    return extraHeaders
  }

  async #follow({ job, readInFull }: AcceptedInBatch, headers: FrameHeaders): Promise<void> {
    const { gateway, writer, access, capacity } = this.#session
    const reservation = new Reservation(capacity.deliveries)
    const read = readInFull ?? ((): Promise<Job> => gateway.outcome(job, writer.signal))
    const encodeIfRoom = (ended: Job): string | undefined => {
      const json = JSON.stringify(ended)
      return reservation.tryResize(json.length) ? json : undefined
    }
    this.#inFlight++
    try {
      // If the memory budget has no room for the outcome, it is dropped and read again once there
      // is room.
      let json = readInFull ? undefined : await read().then(encodeIfRoom)
      if (json === undefined) {
        await reservation.waitFor(limits.maxResultBytes, writer.signal)
        writer.signal.throwIfAborted()
        json = JSON.stringify(await read())
        reservation.resize(json.length)
      }
      const content = jsonContent(json, headers)
      if (await access.waitUntilAllowed()) await this.#subscriptions.sendToJobSubscribers(content)
    } catch (error) {
      if (!writer.signal.aborted) await this.#refuse(error, headers)
    }
    reservation.close()
    this.#inFlight--
  }

  async #refuse(error: unknown, headers: FrameHeaders): Promise<FrameHeaders> {
    const problem = this.#session.problemFor(error)
    const wait = { 'retry-after': retryAfterOf(problem)?.toString() }
    await this.#subscriptions.sendToJobSubscribers(problemContent(problem, { ...headers, ...wait }))
    return { problem: problem.code, ...wait }
  }
}

function readSend(frame: Frame, reservation: Reservation): Submission | Error {
  const { headers, body } = frame
  const destination = headers.get('destination') as string
  if (!destination.startsWith(mutationsPrefix)) {
    return new ProblemError('not_found', `Send to ${mutationsPrefix}{name}.`)
  }
  // The content type defaults to JSON, because few STOMP clients send one. Unlike over HTTP, this
  // is safe: an HTML form cannot send a frame.
  const asHttp = { 'content-type': 'application/json', ...Object.fromEntries(headers) }
  try {
    const { value: input, assertExact } = readJson(asHttp, body, reservation)
    assertExact(input)
    const mutation = destination.slice(mutationsPrefix.length)
    const idempotencyKey = unquoteKey(headers.get('idempotency-key'))
    return { mutation, input, idempotencyKey, headers: asHttp, ...timingOfFrame(frame) }
  } catch (problem) {
    return problem as Error
  }
}

function tooManyJobs(): ProblemError {
  const detail = `A connection can wait for at most ${limits.maxJobsInFlight} outcomes. Send this again once some have arrived.`
  return new ProblemError('too_many_jobs', detail)
}
