import { type Job, limits, ProblemError } from '@inturn/client'
import type { Accepted, AcceptedInBatch, Gateway } from '@inturn/core'
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { exposingHeaders } from '../callers/origins.ts'
import { requireCaller } from '../callers/require-caller.ts'
import { smallBytes, tooManyBytes, weights } from '../limits/capacity.ts'
import { holdOf } from '../limits/request-limits.ts'
import { publicPathOf } from '../paths.ts'
import { problemFor, retryAfterSeconds } from '../problems.ts'
import { answerEach, readBatch } from './batch.ts'
import { batchReply } from './batch-reply.ts'
import { idempotencyKeyOf, waitSecondsOf } from './headers.ts'
import { type JsonBody, maxBodyBytes, readJson, wrongContentType } from './json-body.ts'
import type { LongPolls } from './long-polls.ts'
import { timingOfQuery } from './timing.ts'

interface Posted {
  Body: Buffer | undefined
}

interface Submitted extends Posted {
  Params: { name: string }
}

/** Submitting, reading and cancelling jobs. */
export async function jobRoutes(
  server: FastifyInstance,
  { gateway, polls, basePath }: { gateway: Gateway; polls: LongPolls; basePath: string },
): Promise<void> {
  const publicPath = publicPathOf(server, basePath)
  // Hidden from a host's OpenAPI document: ours describes them better.
  const reading = { schema: { hide: true }, config: exposingHeaders }
  const posting = { ...reading, bodyLimit: maxBodyBytes, errorHandler: explainBodyFault }

  requireCaller(server, gateway)
  // Bytes, whatever their type, so that readJson can say what is wrong with them.
  server.removeAllContentTypeParsers()
  server.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) =>
    done(null, bytes),
  )

  server.post<Submitted>('/mutations/:name', posting, async (request, reply) => {
    const accepted = await holdOf(request).during(() => submit(request))
    let job = await waitIfPreferred(accepted.job, request, reply)
    const bytes = job.status === 'pending' ? 0 : JSON.stringify(job).length
    if (bytes > smallBytes && !holdOf(request).tryResize(bytes)) {
      // A repeat can be sent again. The sender of a new job must learn of it, and can poll for the rest.
      if (accepted.job.status !== 'pending') throw tooManyBytes()
      job = accepted.job
    }
    if (accepted.duplicate) reply.header('idempotent-replayed', 'true')
    reply.code(job.status === 'pending' ? 202 : 200)
    reply.header('location', `${publicPath(request)}/jobs/${job.id}`)
    return sendJob(reply, job)
  })

  server.post<Posted>('/mutations', posting, async (request, reply) => {
    const hold = holdOf(request)
    const { json, isComplete } = await hold.during(async () =>
      batchReply(await submitBatch(request), hold, (error) => problemFor(error, request, gateway)),
    )
    if (!isComplete) reply.header('retry-after', retryAfterSeconds)
    return reply.code(202).header('cache-control', 'no-store').type('application/json').send(json)
  })

  server.get<{ Params: { id: string } }>('/jobs/:id', reading, async (request, reply) => {
    const job = await gateway.find(request.params.id, request.caller)
    return sendJob(reply, await waitIfPreferred(job, request, reply))
  })

  server.delete<{ Params: { id: string } }>('/jobs/:id', reading, async (request, reply) =>
    sendJob(reply, await gateway.cancel(request.params.id, request.caller)),
  )

  async function submit(request: FastifyRequest<Submitted>): Promise<Accepted> {
    const { headers, params, caller } = request
    const timing = timingOfQuery(request.query)
    const { value: input, assertExact } = takeBody(request)
    assertExact(input)
    const idempotencyKey = idempotencyKeyOf(headers)
    const submission = { mutation: params.name, input, idempotencyKey, headers, ...timing }
    return await gateway.submit(submission, { caller, trusted: false })
  }

  async function submitBatch(
    request: FastifyRequest<Posted>,
  ): Promise<(AcceptedInBatch | Error)[]> {
    const { headers, caller } = request
    refuseQuery(request)
    if (headers['idempotency-key'] !== undefined) {
      const detail = 'A batch takes no Idempotency-Key header. Give each job an idempotencyKey.'
      throw new ProblemError('invalid_idempotency_key', detail)
    }
    const items = readBatch(takeBody(request))
    if (!holdOf(request).tryAdd(items.length * weights.jobBytes)) throw tooManyBytes()
    return await answerEach(items, (submissions) => {
      for (const submission of submissions) submission.headers = headers
      return gateway.submitAll(submissions, { caller, trusted: false })
    })
  }

  async function waitIfPreferred(
    job: Job,
    request: FastifyRequest,
    reply: FastifyReply,
  ): Promise<Job> {
    const seconds = waitSecondsOf(request.headers)
    if (seconds === undefined) return job
    // A request that waits counts as a connection, and keeps no body.
    holdOf(request).resize(0)
    const latest = await polls.wait(job, seconds * 1_000, reply.raw)
    reply.header('preference-applied', `wait=${latest ? seconds : 0}`)
    return latest ?? job
  }
}

/** Takes the bytes off the request, which may go on to wait for a minute. */
function takeBody(request: FastifyRequest<Posted>): JsonBody {
  const { headers, body } = request
  request.body = undefined
  return readJson(headers, body, holdOf(request))
}

function sendJob(reply: FastifyReply, job: Job): FastifyReply {
  if (job.status === 'pending') reply.header('retry-after', retryAfterSeconds)
  return reply.header('cache-control', 'no-store').send(job)
}

// A parameter that was ignored would run the job otherwise than its sender meant.
function refuseQuery({ query }: FastifyRequest): void {
  const [name] = Object.keys(query as object)
  if (name === undefined) return
  const detail = `A batch takes no query parameter ${JSON.stringify(name)}. Give each job its own delayMs or expiresInMs.`
  throw new ProblemError('invalid_request', detail)
}

/** Fastify's own words name neither the limit nor the header. The plugin's handler comes next. */
function explainBodyFault(error: FastifyError, request: FastifyRequest): never {
  if (error?.code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE') {
    throw wrongContentType(request.headers['content-type'])
  }
  if (error?.code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
    const detail = `The body is over the limit of ${maxBodyBytes} bytes. One input may have ${limits.maxInputBytes}.`
    throw new ProblemError('too_large', detail)
  }
  throw error
}
