// OpenTelemetry spans for submitting and running a job. The job stores a traceparent, which links
// the worker's span to the submit's.

import {
  type Attributes,
  type Context,
  context,
  isSpanContextValid,
  propagation,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api'

/**
 * The headers of an HTTP request or a STOMP frame. The SDK's propagators choose which of them to
 * read.
 */
export type TraceHeaders = Readonly<Record<string, string | string[] | undefined>>

interface NamedJob {
  id: string
  mutation: string
  keys: string[]
}

interface TracedJob extends NamedJob {
  attempts: number
  trace?: string | null | undefined
}

/**
 * Records a submit in its sender's trace, and returns the traceparent to store. Without an SDK, it
 * returns undefined.
 */
export function traceSubmit(job: NamedJob, headers?: TraceHeaders): string | undefined {
  const parent = contextOfSender(headers)
  const options = { kind: SpanKind.PRODUCER, attributes: attributesOf(job) }
  const span = tracer().startSpan(`submit ${job.mutation}`, options, parent)
  span.end()
  const made = span.spanContext()
  // Without an SDK, a tracer returns the parent span. A span that is merely not sampled has its own
  // id.
  const isNew = isSpanContextValid(made) && made.spanId !== trace.getSpanContext(parent)?.spanId
  return isNew ? traceparentOf(made) : undefined
}

/** Runs one attempt at a job in a span, if the job has a trace. `run` may be synchronous. */
export function traceRun<Run extends { kind: string } | Promise<{ kind: string }>>(
  job: TracedJob,
  run: () => Run,
  abandoned?: { readonly signal: AbortSignal },
): Run {
  const submit = job.trace && spanContextOf(job.trace)
  if (!submit) return run()
  const attributes = { ...attributesOf(job), 'inturn.job.attempt': job.attempts + 1 }
  const options = { kind: SpanKind.CONSUMER, attributes }
  const parent = trace.setSpanContext(ROOT_CONTEXT, submit)
  return tracer().startActiveSpan(`run ${job.mutation}`, options, parent, (span) => {
    // A handler that hangs would never end its span, and the span would never be exported.
    abandoned?.signal.addEventListener('abort', () => endRun(span, 'abandoned'))
    const threw = (): void => endRun(span, 'threw')
    try {
      const ending = run()
      if (ending instanceof Promise) ending.then(({ kind }) => endRun(span, kind), threw)
      else endRun(span, ending.kind)
      return ending
    } catch (error) {
      threw()
      throw error
    }
  })
}

/**
 * Returns the traceparent to store with a follow-up. Call it from the handler that submits the
 * follow-up.
 */
export function traceOfFollowUp(parent: Pick<TracedJob, 'trace'>): string | undefined {
  if (!parent.trace) return undefined
  const active = trace.getSpanContext(context.active())
  return active && active.traceId === traceIdOf(parent) ? traceparentOf(active) : parent.trace
}

export function traceIdOf(job: Pick<TracedJob, 'trace'>): string | undefined {
  return job.trace?.slice(3, 35)
}

/** The tracer is looked up each time, because an SDK may be registered late or replaced. */
function tracer(): Tracer {
  return trace.getTracer('inturn')
}

/** Where HTTP is instrumented, the active span already continues the headers' trace. */
function contextOfSender(headers: TraceHeaders | undefined): Context {
  const active = context.active()
  if (!headers) return active
  const sent = propagation.extract(active, headers)
  const isSame = trace.getSpanContext(sent)?.traceId === trace.getSpanContext(active)?.traceId
  return isSame ? active : sent
}

function attributesOf({ id, mutation, keys }: NamedJob): Attributes {
  return { 'inturn.job.id': id, 'inturn.job.mutation': mutation, 'inturn.job.keys': keys }
}

/**
 * Records only how the run ended, because an error's message or a refusal's detail may quote the
 * input.
 */
function endRun(span: Span, kind: string): void {
  if (!span.isRecording()) return
  span.setAttribute('inturn.run.ending', kind)
  if (kind !== 'returned' && kind !== 'refused') span.setStatus({ code: SpanStatusCode.ERROR })
  span.end()
}

// This bypasses the propagators, because processes that are configured with different ones must
// still agree.
function traceparentOf({ traceId, spanId, traceFlags }: SpanContext): string {
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, '0')}`
}

function spanContextOf(traceparent: string): SpanContext | undefined {
  const [, traceId = '', spanId = '', flags = ''] = traceparent.split('-')
  const found = { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true }
  return isSpanContextValid(found) ? found : undefined
}
