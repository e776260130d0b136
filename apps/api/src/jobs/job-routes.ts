import type { FastifyError, FastifyInstance, FastifyReply, FastifyRequest } from 'fastify'
import { type Job, limits, ProblemError } from '#client'
import type { Gateway } from '#core'
import { authenticate } from '../callers/authenticate.ts'
import { exposingHeaders } from '../callers/origins.ts'
import { problemFor, retryAfterSeconds } from '../problems.ts'
import { answerEach, readBatch } from './batch.ts'
import { idempotencyKeyOf, waitSecondsOf } from './headers.ts'
import { maxBodyBytes, readJson, wrongContentType } from './json-body.ts'
import type { LongPolls } from './long-polls.ts'
import { timingOfQuery } from './timing.ts'

interface Posted {
  Body: Buffer | undefined
}

/** Submitting, reading and cancelling jobs. */
export async function jobRoutes(
  server: FastifyInstance,
  { gateway, polls }: { gateway: Gateway; polls: LongPolls },
): Promise<void> {
  const jobsPath = `${server.prefix.replace(/\/$/, '')}/jobs`
  // Hidden from a host's OpenAPI document: ours describes them better.
  const reading = { schema: { hide: true }, config: exposingHeaders }
  const posting = { ...reading, bodyLimit: maxBodyBytes, errorHandler: explainBodyFault }

  // Bytes, whatever their type, so that nothing is parsed for a caller who is then turned away.
  server.removeAllContentTypeParsers()
  server.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, bytes, done) =>
    done(null, bytes),
  )

  server.post<Posted & { Params: { name: string } }>(
    '/mutations/:name',
    posting,
    async (request, reply) => {
      const { headers, body, params } = request
      const caller = await authenticate(gateway, headers)
      const timing = timingOfQuery(request.query)
      const { value: input, assertExact } = readJson(headers, body)
      assertExact(input)
      const accepted = await gateway.submit(
        {
          mutation: params.name,
          input,
          idempotencyKey: idempotencyKeyOf(headers),
          headers,
          ...timing,
        },
        { caller, trusted: false },
      )
      const job = await waitIfPreferred(accepted.job, request, reply)
      if (accepted.duplicate) reply.header('idempotent-replayed', 'true')
      reply.code(job.status === 'pending' ? 202 : 200).header('location', `${jobsPath}/${job.id}`)
      return sendJob(reply, job)
    },
  )

  server.post<Posted>('/mutations', posting, async (request, reply) => {
    const { headers, body } = request
    const caller = await authenticate(gateway, headers)
    refuseQuery(request)
    if (headers['idempotency-key'] !== undefined) {
      const detail = 'A batch takes no Idempotency-Key header. Give each job an idempotencyKey.'
      throw new ProblemError('invalid_idempotency_key', detail)
    }
    const answers = await answerEach(readBatch(readJson(headers, body)), (submissions) => {
      for (const submission of submissions) submission.headers = headers
      return gateway.submitAll(submissions, { caller, trusted: false })
    })
    const jobs = answers.map((answer) =>
      answer instanceof Error ? problemFor(answer, request, gateway) : answer.job,
    )
    return reply.code(202).header('cache-control', 'no-store').send({ jobs })
  })

  server.get<{ Params: { id: string } }>('/jobs/:id', reading, async (request, reply) => {
    const job = await gateway.find(request.params.id, await authenticate(gateway, request.headers))
    return sendJob(reply, await waitIfPreferred(job, request, reply))
  })

  server.delete<{ Params: { id: string } }>('/jobs/:id', reading, async (request, reply) => {
    const caller = await authenticate(gateway, request.headers)
    return sendJob(reply, await gateway.cancel(request.params.id, caller))
  })

  function waitIfPreferred(
    job: Job,
    request: FastifyRequest,
    reply: FastifyReply,
  ): Job | Promise<Job> {
    const seconds = waitSecondsOf(request.headers)
    if (seconds === undefined) return job
    reply.header('preference-applied', `wait=${seconds}`)
    return polls.wait(job, seconds * 1_000, reply.raw)
  }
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
