import { setTimeout as sleep } from 'node:timers/promises'
import { noteLimitedRun, now } from './outside.ts'

/** Wraps the handler of a mutation with a `limit`, and records each run whose leases held to its end. */
export function recordingRuns<Input, Context, Result>(
  mutation: string,
  run: (input: Input, context: Context) => Promise<Result>,
) {
  return async (
    input: Input & { label: string; cents: number },
    context: Context & { signal: AbortSignal },
  ) => {
    const beganAt = now()
    try {
      return await run(input, context)
    } finally {
      const endedAt = now()
      // A worker that was frozen learns from an overdue timer that its leases have expired.
      await sleep(1)
      const { label, cents } = input
      if (!context.signal.aborted) noteLimitedRun({ mutation, label, cents, beganAt, endedAt })
    }
  }
}
