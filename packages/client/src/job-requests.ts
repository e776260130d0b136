import { checkOptions, pause } from '@inturn/common'
import type { SubmitOptions } from './client.ts'
import { encodeBody, encodeSegment, mintIdempotencyKey, quoteIdempotencyKey } from './encode.ts'
import { checkUrl, type Endpoint, Exchange, type Outgoing, retryAfterMsOf } from './exchange.ts'
import type { CancelledJob, FinalJob, Job } from './job.ts'
import { ProblemError } from './problem.ts'
import { Retries, type RetryOptions } from './retries.ts'
import { checkSpan, type Timing, timingNames } from './timing.ts'

/** Below the 30 s after which many proxies end a quiet request. */
export const longPollSeconds = 25

export interface Answer {
  job: Job
  duplicate: boolean
  /** When to ask again, by `performance.now()`. */
  nextAt: number
}

export async function postJob(
  endpoint: Endpoint,
  submission: { mutation: string; input: unknown; waitSeconds: number },
  options: SubmitOptions = {},
): Promise<Answer> {
  checkOptions('A submit', ['idempotencyKey', ...timingNames, 'signal'], options)
  const { idempotencyKey = mintIdempotencyKey(), signal } = options
  const request: Outgoing = {
    method: 'POST',
    path: `mutations/${encodeSegment(submission.mutation, 'unknown_mutation')}${queryOf(options)}`,
    headers: {
      'content-type': 'application/json',
      'idempotency-key': quoteIdempotencyKey(idempotencyKey),
    },
    body: encodeBody(submission.input),
  }
  const { retryForMs } = endpoint
  return await ask(endpoint, request, submission.waitSeconds, {
    retryForMs,
    signal,
    idempotencyKey,
  })
}

function queryOf(timing: Timing): string {
  const given = timingNames.filter((name) => timing[name] !== undefined)
  const query = given.map((name) => `${name}=${checkSpan(name, timing[name])}`).join('&')
  return query && `?${query}`
}

/** Safe to retry, since cancelling twice gives the same answer. */
export async function deleteJob(
  endpoint: Endpoint,
  id: string,
  signal: AbortSignal | undefined,
): Promise<CancelledJob> {
  const request: Outgoing = { ...jobAt(id), method: 'DELETE' }
  const { job } = await ask(endpoint, request, 0, { retryForMs: endpoint.retryForMs, signal })
  return job as CancelledJob
}

export async function getJob(
  endpoint: Endpoint,
  { mutation, id }: { mutation: string; id: string },
  signal: AbortSignal | undefined,
): Promise<Answer> {
  const answer = await ask(endpoint, jobAt(id), 0, { retryForMs: endpoint.retryForMs, signal })
  if (answer.job.mutation === mutation) return answer
  throw new ProblemError('unknown_job', `This job is of ${answer.job.mutation}, not ${mutation}.`)
}

/** The job is known to exist, so this waits through any outage. */
export async function pollOutcome(
  endpoint: Endpoint,
  last: Answer,
  signal: AbortSignal | undefined,
): Promise<FinalJob> {
  const patiently = { retryForMs: Number.POSITIVE_INFINITY, signal }
  let { job, nextAt } = last
  while (job.status === 'pending') {
    if (nextAt > performance.now()) await pause(nextAt - performance.now(), signal)
    ;({ job, nextAt } = await ask(endpoint, jobAt(job.id), longPollSeconds, patiently))
  }
  return job
}

function jobAt(id: string): Outgoing {
  return { path: `jobs/${encodeSegment(id, 'unknown_job')}` }
}

async function ask(
  endpoint: Endpoint,
  request: Outgoing,
  waitSeconds: number,
  options: RetryOptions,
): Promise<Answer> {
  const headers = { ...request.headers, ...(waitSeconds > 0 && { prefer: `wait=${waitSeconds}` }) }
  const retries = new Retries(options)
  for (;;) {
    const exchange = new Exchange(endpoint, options.signal)
    try {
      return await askOnce(exchange, { ...request, headers }, waitSeconds * 1_000).finally(() =>
        exchange.close(),
      )
    } catch (fault) {
      await retries.after(fault)
    }
  }
}

async function askOnce(exchange: Exchange, request: Outgoing, waitMs: number): Promise<Answer> {
  const sentAt = performance.now()
  const response = await exchange.send(request, 'application/json', waitMs)
  const job = (await exchange.receive(response.json())) as Job | null
  if (typeof job?.id !== 'string' || typeof job.mutation !== 'string') {
    throw new TypeError(`${response.url} answered with something other than a job. ${checkUrl}`)
  }
  return {
    job,
    duplicate: response.headers.get('idempotent-replayed') === 'true',
    // A long poll is itself the pause. One that was cut short must not become a busy loop.
    nextAt: waitMs > 0 ? sentAt + (retryAfterMsOf(response) ?? 1_000) : 0,
  }
}
