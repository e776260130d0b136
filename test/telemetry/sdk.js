// Loaded with --import, as a user's is. It prints each span as a log line.
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'

function print(span) {
  const { name, attributes, status, events } = span
  const { traceId, spanId } = span.spanContext()
  const parent = span.parentSpanContext?.spanId
  console.log(
    JSON.stringify({ msg: 'span', name, traceId, spanId, parent, attributes, status, events }),
  )
}

const done = async () => {}
const printer = { onStart() {}, onEnd: print, forceFlush: done, shutdown: done }
new NodeTracerProvider({ spanProcessors: [printer] }).register()
