import { randomBytes } from 'node:crypto'
import { shareSystem } from '@inturn/test-support/system'
import { openStomp } from '@inturn/test-support/watchers'
import { context, propagation, trace } from '@opentelemetry/api'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import { fastify } from 'fastify'
import { connect } from 'inturn'
import { inturnApi } from 'inturn/api'
import { expect, onTestFinished, test } from 'vitest'
import app from './app.ts'

const env = { NODE_OPTIONS: `--import=${new URL('sdk.js', import.meta.url)}` }
const system = shareSystem({ app: 'test/telemetry/app.ts', apis: 1, workers: 1, env })

function newTrace(flags = '01') {
  const [traceId, spanId] = [16, 8].map((bytes) => randomBytes(bytes).toString('hex'))
  return { traceId, spanId, headers: { traceparent: `00-${traceId}-${spanId}-${flags}` } }
}

/** Each span as the names that lead to it from the sender's, once `last` has ended. */
async function pathsOf({ traceId, spanId }, last: string): Promise<string[]> {
  await system.waitForLog({ traceId, name: last })
  await system.waitForLog((line) => line.traceId === traceId && /^submit/.test(String(line.name)))
  const spans = system.logs({ msg: 'span', traceId })
  const pathOf = (span) =>
    span?.parent === spanId
      ? span.name
      : `${pathOf(spans.find((it) => it.spanId === span.parent))} > ${span.name}`
  return spans.map(pathOf).sort()
}

function useSdkHere() {
  const ended = []
  const printer = { onStart() {}, onEnd: (span) => ended.push(span), shutdown: async () => {} }
  new NodeTracerProvider({ spanProcessors: [printer] }).register()
  onTestFinished(() => [trace, context, propagation].forEach((api) => void api.disable()))
  const { databaseUrl: database, openRedis: redis, namespace } = system.stores
  return { ended, options: { app, database, redis, namespace } }
}

const storedTrace = async ({ id }) =>
  (await system.sql`select trace from inturn.jobs where id = ${id}`)[0].trace

test('one trace leads from a request through retries and follow-ups, and holds no input', async () => {
  const sent = newTrace()
  const job = await system.call('order', { key: 'a', secret: 'hunter2' }, sent)
  expect(await pathsOf(sent, 'run count')).toEqual([
    'submit order',
    'submit order > run order',
    'submit order > run order',
    'submit order > run order > ordering',
    'submit order > run order > run charge',
    'submit order > run order > run charge > run count',
    'submit order > run order > run charge > run count > counting',
  ])
  const about = { 'inturn.job.id': job.id, 'inturn.job.keys': ['a'] }
  expect(system.logs({ name: 'run order' })).toMatchObject([
    { status: { code: 2 }, attributes: { ...about, 'inturn.job.attempt': 1 } },
    { status: { code: 0 }, attributes: { ...about, 'inturn.job.attempt': 2 } },
  ])
  expect(system.logs('A job will be tried again')).toMatchObject([{ trace_id: sent.traceId }])
  expect(JSON.stringify(system.logs())).not.toContain('hunter2')
})

test('each STOMP frame, and each job of a batch, continues its own trace', async () => {
  const stomp = await openStomp(system.apis[0].url)
  const frames = [newTrace(), newTrace()]
  await Promise.all(frames.map(({ headers }) => stomp.send('echo', { key: 'b' }, headers)))
  const batch = newTrace()
  await system.post('/mutations', { jobs: [{ mutation: 'echo', input: { key: 'b' } }] }, batch)
  for (const sent of [...frames, batch]) {
    expect(await pathsOf(sent, 'run echo')).toEqual(['submit echo', 'submit echo > run echo'])
  }
})

test('a handler that hangs still shows, and a refusal is no error', async () => {
  await Promise.all(['hang', 'refuse'].map((name) => system.call(name, { key: name })))
  expect(await system.waitForLog({ name: 'run hang' })).toMatchObject({ status: { code: 2 } })
  expect(await system.waitForLog({ name: 'run refuse' })).toMatchObject({ status: { code: 0 } })
})

test('a malformed traceparent starts a new trace, and an unsampled one stays unsampled', async () => {
  const unsampled = newTrace('00')
  const quiet = await system.call('count', { key: 'c' }, unsampled)
  const fresh = await system.call('count', { key: 'c' }, { headers: { traceparent: '00-x' } })
  const [, traceId] = (await storedTrace(fresh)).split('-')
  await system.waitForLog({ traceId, name: 'run count' })
  expect(await storedTrace(quiet)).toMatch(new RegExp(`^00-${unsampled.traceId}-\\w{16}-00$`))
  expect(system.logs({ traceId: unsampled.traceId })).toEqual([])
})

test('without an SDK nothing is stored, whatever the request bears', async () => {
  const { databaseUrl: database, openRedis: redis, namespace } = system.stores
  const host = fastify().register(inturnApi, { app, database, redis, namespace })
  onTestFinished(() => host.close())
  const { headers } = newTrace()
  const reply = await host.inject({
    method: 'POST',
    url: '/mutations/echo',
    headers,
    body: { key: 'd' },
  })
  expect(await storedTrace(reply.json())).toBeNull()
  expect(await system.outcome(reply.json())).toMatchObject({ status: 'committed' })
})

test('under connect, the active span is the parent', async () => {
  const { ended, options } = useSdkHere()
  await using inturn = connect(options)
  const outer = await trace.getTracer('test').startActiveSpan('outer', async (span) => {
    await inturn.call('echo', { key: 'e' })
    return span.spanContext()
  })
  expect(ended).toMatchObject([{ name: 'submit echo', parentSpanContext: outer }])
  const run = await system.waitForLog({ traceId: outer.traceId, name: 'run echo' })
  expect(run.parent).toBe(ended[0].spanContext().spanId)
})

test("where HTTP is instrumented, the server's span is the parent, and not the header's", async () => {
  const { ended, options } = useSdkHere()
  const host = fastify()
  onTestFinished(() => host.close())
  let served: unknown
  host.addHook('preHandler', ({ headers }, _reply, done) => {
    const sent = propagation.extract(context.active(), headers)
    trace.getTracer('test').startActiveSpan('POST', {}, sent, (span) => {
      served = span.spanContext()
      done()
    })
  })
  await host.register(inturnApi, options)
  const { headers } = newTrace()
  await host.inject({ method: 'POST', url: '/mutations/echo', headers, body: { key: 'f' } })
  expect(ended.map((span) => span.parentSpanContext)).toEqual([served])
})
