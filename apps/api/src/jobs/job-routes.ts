import { type Job, limits, ProblemError } from '@inturn/client'
import {
  type Accepted,
  type AcceptedInBatch,
  type App,
  definitionOf,
  type Gateway,
} from '@inturn/core'
import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { requireCaller } from '../callers/authenticate.ts'
import { exposeJobHeaders } from '../callers/origins.ts'
import { memoryLimitReached, overhead, smallBytes } from '../limits/capacity.ts'
import { reservationOf } from '../limits/request-limits.ts'
import {
  errorResponses,
  jobResponses,
  jsonBody,
  parameterRefs,
  responseRef,
} from '../openapi/components.ts'
import { batchExample, inputExample } from '../openapi/examples.ts'
import { declaresOutcomes } from '../openapi/mutation-schemas.ts'
import { documented, type Operation } from '../openapi/operations.ts'
import { publicPathOf } from '../paths.ts'
import { problemFor, retryAfterSeconds } from '../problems.ts'
import { batchReply, readBatch, submitValidItems } from './batch.ts'
import { type JsonBody, maxBodyBytes, readJson, wrongContentType } from './json-body.ts'
import type { LongPolls } from './long-polls.ts'
import { idempotencyKeyOf, timingOfQuery, waitSecondsOf } from './submit-options.ts'

interface Posted {
  Body: Buffer | undefined
}

interface Submitted extends Posted {
  Params: { name: string }
}

/**
 * The routes that submit, read and cancel jobs. Each one parses the request and calls the
 * `Gateway`.
 */
export async function jobRoutes(
  server: FastifyInstance,
  { gateway, polls, basePath }: { gateway: Gateway; polls: LongPolls; basePath: string },
): Promise<void> {
  const publicPath = publicPathOf(server, basePath)
  const withBody = { bodyLimit: maxBodyBytes, errorHandler: explainBodyError }

  requireCaller(server, gateway)
  // Bodies of any content type are kept as bytes, so that `readJson` can say what is wrong with
  // them.
  server.removeAllContentTypeParsers()
  server.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) =>
    done(null, bytes),
  )

  const submitOne = { ...withBody, ...documented(submitOperations(gateway.app), exposeJobHeaders) }
  server.post<Submitted>('/mutations/:name', submitOne, async (request, reply) => {
    const accepted = await reservationOf(request).during(() => submit(request))
    let job = await waitIfPreferred(accepted.job, request, reply)
    const bytes = job.status === 'pending' ? 0 : JSON.stringify(job).length
    if (bytes > smallBytes && !reservationOf(request).tryResize(bytes)) {
      // There is no memory for this large reply. A duplicate can be refused, because it is safe to
      // send again. The sender of a new job must learn that it exists, and can poll for the
      // outcome.
      if (accepted.job.status !== 'pending') throw memoryLimitReached()
      job = accepted.job
    }
    if (accepted.duplicate) reply.header('idempotent-replayed', 'true')
    reply.code(job.status === 'pending' ? 202 : 200)
    reply.header('location', `${publicPath(request)}/jobs/${job.id}`)
    return sendJob(reply, job)
  })

  const submitMany = { ...withBody, ...documented(batchOperation(gateway.app), exposeJobHeaders) }
  server.post<Posted>('/mutations', submitMany, async (request, reply) => {
    const reservation = reservationOf(request)
    const { json, retryAfter } = await reservation.during(async () =>
      batchReply(await submitBatch(request), reservation, (error) =>
        problemFor(error, request, gateway),
      ),
    )
    if (retryAfter !== undefined) reply.header('retry-after', retryAfter)
    return reply.code(202).header('cache-control', 'no-store').type('application/json').send(json)
  })

  const getJob = documented(getOperation, exposeJobHeaders)
  server.get<{ Params: { id: string } }>('/jobs/:id', getJob, async (request, reply) => {
    const { params, caller, headers } = request
    if (waitSecondsOf(headers) === undefined)
      return sendJob(reply, await gateway.status(params.id, caller))
    const job = await waitIfPreferred(await gateway.find(params.id, caller), request, reply)
    if (job.status !== 'pending' || polls.closed || reply.raw.destroyed) return sendJob(reply, job)
    // `ahead` is counted after the wait, so that it is current. A wait survives an outage, so the
    // job is sent as it was if it cannot be read again.
    return sendJob(reply, await gateway.status(params.id, caller).catch(() => job))
  })

  const cancelJob = documented(cancelOperation, exposeJobHeaders)
  server.delete<{ Params: { id: string } }>('/jobs/:id', cancelJob, async (request, reply) =>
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
    if (!reservationOf(request).tryAdd(items.length * overhead.jobBytes)) throw memoryLimitReached()
    return await submitValidItems(items, (submissions) => {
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
    // A waiting request counts against the connection limit, and no longer holds its body in
    // memory.
    reservationOf(request).resize(0)
    const latest = await polls.wait(job, seconds * 1_000, reply.raw)
    reply.header('preference-applied', `wait=${latest ? seconds : 0}`)
    return latest ?? job
  }
}

/** Parses the body and removes its bytes from the request, which may go on to wait for a minute. */
function takeBody(request: FastifyRequest<Posted>): JsonBody {
  const { headers, body } = request
  request.body = undefined
  return readJson(headers, body, reservationOf(request))
}

function sendJob(reply: FastifyReply, job: Job): FastifyReply {
  if (job.status === 'pending') reply.header('retry-after', retryAfterSeconds)
  return reply.header('cache-control', 'no-store').send(job)
}

// Ignoring a parameter such as `delayMs` would run the jobs differently than their sender intended.
function refuseQuery({ query }: FastifyRequest): void {
  const [name] = Object.keys(query as object)
  if (name === undefined) return
  const detail = `A batch takes no query parameter ${JSON.stringify(name)}. Give each job its own delayMs, runAt or expiresInMs.`
  throw new ProblemError('invalid_request', detail)
}

/**
 * Replaces Fastify's body errors, which name neither the limit nor the header. The plugin's error
 * handler receives what this one throws.
 */
function explainBodyError(error: FastifyError, request: FastifyRequest): never {
  if (error?.code === 'FST_ERR_CTP_INVALID_MEDIA_TYPE') {
    throw wrongContentType(request.headers['content-type'])
  }
  if (error?.code === 'FST_ERR_CTP_BODY_TOO_LARGE') {
    const detail = `The body is over the limit of ${maxBodyBytes} bytes. One input may have ${limits.maxInputBytes}.`
    throw new ProblemError('too_large', detail)
  }
  throw error
}

/** The one submit route is documented once for each mutation that callers may submit. */
function submitOperations(app: App): Operation[] {
  return Object.entries(app.mutations).flatMap(([name, mutation]) => {
    const definition = definitionOf(mutation)
    const { internal, dedupeBy, input } = definition
    if (internal) return []
    const keyHeader = dedupeBy ? [] : parameterRefs('IdempotencyKey')
    return {
      path: `/mutations/${name}`,
      tags: ['mutations'],
      operationId: name,
      parameters: [...keyHeader, ...parameterRefs('Prefer', 'DelayMs', 'RunAt', 'ExpiresInMs')],
      requestBody: jsonBody(`${name}.input`, inputExample(input)),
      responses: {
        ...(declaresOutcomes(definition)
          ? jobResponses(`${name}.job`)
          : { 200: responseRef('Ended'), 202: responseRef('Pending') }),
        400: responseRef('Invalid'),
        422: responseRef('KeyReused'),
        ...((definition.submitLimit || app.submitLimit) && { 429: responseRef('RateLimited') }),
        ...errorResponses,
      },
    }
  })
}

const batchOperation = (app: App): Operation => ({
  tags: ['jobs'],
  operationId: '_submitBatch',
  summary: 'Submit many jobs, in order',
  requestBody: jsonBody('Batch', batchExample(app)),
  responses: { 202: responseRef('Batch'), 400: responseRef('Invalid'), ...errorResponses },
})

const getOperation: Operation = {
  tags: ['jobs'],
  operationId: '_getJob',
  summary: 'Read a job, or wait for it to end',
  parameters: parameterRefs('JobId', 'Prefer'),
  responses: { 200: responseRef('Found'), ...errorResponses },
}

const cancelOperation: Operation = {
  tags: ['jobs'],
  operationId: '_cancelJob',
  summary: 'Cancel a pending job',
  parameters: parameterRefs('JobId'),
  responses: { 200: responseRef('Cancelled'), 409: responseRef('TooLate'), ...errorResponses },
}
