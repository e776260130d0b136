// The HTTP requests that submit, read, cancel and wait for a job, each with its retries.

import { checkOptions, pause } from '@inturn/common'
import type { SubmitOptions } from './client.ts'
import { encodeBody, encodeSegment, generateIdempotencyKey, quoteIdempotencyKey } from './encode.ts'
import {
  type Endpoint,
  HttpAttempt,
  type HttpRequest,
  Retries,
  type RetryOptions,
  retryAfterMsOf,
  wrongUrlHint,
} from './http.ts'
import type { CancelledJob, FinalJob, Job } from './job.ts'
import { ProblemError } from './problem.ts'
import { checkDuration, checkRunAt, type Timing, timingNames } from './timing.ts'

/** This stays below the 30 s after which many proxies end an idle request. */
export const longPollSeconds = 25

export interface JobResponse {
  job: Job
  duplicate: boolean
  /** The time for the next poll, on the clock of `performance.now()`. */
  nextAt: number
}

export async function postJob(
  endpoint: Endpoint,
  submission: { mutation: string; input: unknown; waitSeconds: number },
  options: SubmitOptions = {},
): Promise<JobResponse> {
  checkOptions('A submit', ['idempotencyKey', ...timingNames, 'signal'], options)
  const { idempotencyKey = generateIdempotencyKey(), signal } = options
  const request: HttpRequest = {
    method: 'POST',
    path: `mutations/${encodeSegment(submission.mutation, 'unknown_mutation')}${queryOf(options)}`,
    headers: {
      'content-type': 'application/json',
      'idempotency-key': quoteIdempotencyKey(idempotencyKey),
    },
    body: encodeBody(submission.input),
  }
  const { retryForMs } = endpoint
  return await requestJob(endpoint, request, submission.waitSeconds, {
    retryForMs,
    signal,
    idempotencyKey,
  })
}

function queryOf(timing: Timing): string {
  const given = timingNames.filter((name) => timing[name] !== undefined)
  const textOf = (name: keyof Timing): string | number =>
    name === 'runAt'
      ? new Date(checkRunAt(timing)).toISOString()
      : checkDuration(name, timing[name])
  const query = given.map((name) => `${name}=${textOf(name)}`).join('&')
  return query && `?${query}`
}

/**
 * Cancels a job. The request is safe to retry, because cancelling twice returns the same answer.
 */
export async function deleteJob(
  endpoint: Endpoint,
  id: string,
  signal: AbortSignal | undefined,
): Promise<CancelledJob> {
  const request: HttpRequest = { ...jobAt(id), method: 'DELETE' }
  const { job } = await requestJob(endpoint, request, 0, {
    retryForMs: endpoint.retryForMs,
    signal,
  })
  return job as CancelledJob
}

export async function getJob(
  endpoint: Endpoint,
  { mutation, id }: { mutation: string; id: string },
  signal: AbortSignal | undefined,
): Promise<JobResponse> {
  const answer = await requestJob(endpoint, jobAt(id), 0, {
    retryForMs: endpoint.retryForMs,
    signal,
  })
  if (answer.job.mutation === mutation) return answer
  throw new ProblemError(
    'unknown_job',
    `This job belongs to the mutation ${answer.job.mutation}, not ${mutation}.`,
  )
}

/** Polls until the job ends. The job is known to exist, so this retries through any outage. */
export async function pollOutcome(
  endpoint: Endpoint,
  last: JobResponse,
  signal: AbortSignal | undefined,
): Promise<FinalJob> {
  const retryForever = { retryForMs: Number.POSITIVE_INFINITY, signal }
  let { job, nextAt } = last
  while (job.status === 'pending') {
    if (nextAt > performance.now()) await pause(nextAt - performance.now(), signal)
    ;({ job, nextAt } = await requestJob(endpoint, jobAt(job.id), longPollSeconds, retryForever))
  }
  return job
}

function jobAt(id: string): HttpRequest {
  return { path: `jobs/${encodeSegment(id, 'unknown_job')}` }
}

async function requestJob(
  endpoint: Endpoint,
  request: HttpRequest,
  waitSeconds: number,
  options: RetryOptions,
): Promise<JobResponse> {
  const headers = { ...request.headers, ...(waitSeconds > 0 && { prefer: `wait=${waitSeconds}` }) }
  const retries = new Retries(options)
  for (;;) {
    const attempt = new HttpAttempt(endpoint, options.signal)
    try {
      return await requestJobOnce(attempt, { ...request, headers }, waitSeconds * 1_000).finally(
        () => attempt.close(),
      )
    } catch (error) {
      await retries.after(error)
    }
  }
}

async function requestJobOnce(
  attempt: HttpAttempt,
  request: HttpRequest,
  waitMs: number,
): Promise<JobResponse> {
  const sentAt = performance.now()
  const response = await attempt.send(request, 'application/json', waitMs)
  const job = (await attempt.receive(response.json())) as Job | null
  if (typeof job?.id !== 'string' || typeof job.mutation !== 'string') {
    throw new TypeError(`${response.url} answered with something other than a job. ${wrongUrlHint}`)
  }
  return {
    job,
    duplicate: response.headers.get('idempotent-replayed') === 'true',
    // A long poll needs no pause after it, but one that returns early must not cause a busy loop.
    nextAt: waitMs > 0 ? sentAt + (retryAfterMsOf(response) ?? 1_000) : 0,
  }
}
