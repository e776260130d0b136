import type { IncomingHttpHeaders } from 'node:http'
import { ProblemError } from '#client'
import { type App, anonymous, type Caller, type Gateway } from '#core'

const recheckEveryMs = 30_000

export async function authenticate(app: App, headers: IncomingHttpHeaders): Promise<Caller> {
  const caller = app.authenticate ? await app.authenticate(headers) : anonymous
  if (caller) return caller
  throw new ProblemError('unauthenticated', 'The credentials are missing or wrong.')
}

interface Recheck {
  check(): Promise<void>
  onLost(error: unknown): void
  signal: AbortSignal
}

/** Repeats a check until the signal aborts, since a connection may outlast the right to it. */
export function keepChecking(gateway: Gateway, { check, onLost, signal }: Recheck): void {
  if (signal.aborted) return
  let isChecking = false
  const timer = setInterval(async () => {
    // Or one call that hangs would leave the connection unchecked for good.
    if (isChecking) return onLost(new ProblemError('unavailable', 'Access could not be checked.'))
    isChecking = true
    try {
      await check()
    } catch (error) {
      // No event commits while Postgres is away, and an EventSource that meets a 503 gives up.
      const explained = gateway.explain(error)
      const isOutage = explained instanceof ProblemError && explained.code === 'unavailable'
      if (!isOutage && !signal.aborted) onLost(error)
    }
    isChecking = false
  }, recheckEveryMs)
  signal.addEventListener('abort', () => clearInterval(timer))
}
