// Bull Board's page has no state for an outage: it shows old data or "not found", and it draws the
// body of an error as if that were the data it asked for. This file keeps the page working while a
// store is down, and adds a bar that says which one it is.

import { ProblemError } from '@inturn/client'
import type { Stores } from '@inturn/core'

export const postgresIsDown = 'Postgres is down. Jobs cannot be read or changed until it is back.'
const redisIsDown = 'Redis is down. Jobs are still accepted, and will run when it is back.'
const apiIsDown = 'The API does not answer. What this page shows may be out of date.'

const checkEveryMs = 3_000
const checkWithinMs = 15_000
/** By default, Bull Board asks for its data again within this time. */
const redrawnWithinMs = 6_000

/**
 * Hides what Bull Board would make up in an outage: that a job or a queue does not exist, and Redis's
 * up time, which is the last of four rows only in the stand-in from `drawableError`.
 */
const outageStyle = `
  .outage main :is(section:not(:has(*)), [class^=emptyState]) { visibility: hidden; }
  [class^=redisStats] > li:nth-child(4):last-child { display: none; }`

/** Runs a command. If it fails, this throws a ProblemError that blames Redis and not Postgres. */
export async function runOnRedis<Result>(
  { link }: Stores,
  command: (client: Stores['link']['client']) => Promise<Result>,
): Promise<Result> {
  try {
    return await link.run(command)
  } catch (cause) {
    const { name, message } = cause as Error
    const detail = name === 'ReplyError' ? `Redis refused: ${message}` : redisIsDown
    throw new ProblemError('unavailable', detail, { cause })
  }
}

/** Returns a sentence for each store on which jobs cannot run. */
export async function warningsOf({ readiness }: Stores): Promise<string[]> {
  const [postgres, redis] = await Promise.all([readiness.postgres(), readiness.redis()])
  return [
    ...(postgres.works ? [] : [postgres.problem ?? postgresIsDown]),
    ...(redis.works ? [] : [redis.problem ?? redisIsDown]),
  ]
}

/** Gives an error's body the shape without which the page would throw while drawing it. */
export function drawableError(route: string, body: object): object {
  if (route.endsWith('/:jobId/logs')) return []
  if (!route.endsWith('/redis/stats')) return body
  const unknown = 'Unknown'
  return { ...body, version: unknown, uptime: 0, clients: { connected: unknown, blocked: unknown } }
}

/** This script runs in Bull Board's page, and keeps the warnings in a bar at its foot. */
export const warningScript: string = `{
  const bar = Object.assign(document.createElement('div'), { id: 'warning', role: 'alert', hidden: true })
  bar.style.cssText = 'position: fixed; inset: auto 0 0; z-index: 2000; padding: 0.75rem 1rem; ' +
    'background: #b42318; color: #fff; font-weight: 600; white-space: pre-line'
  const style = Object.assign(document.createElement('style'), { textContent: ${JSON.stringify(outageStyle)} })
  document.body.append(bar, style)
  let warnedAt = -Infinity
  const check = async () => {
    const warnings = await fetch('warnings', { signal: AbortSignal.timeout(${checkWithinMs}) })
      .then((response) => (response.ok ? response.json() : Promise.reject()))
      .catch(() => [${JSON.stringify(apiIsDown)}])
    // A screen reader would announce the same text again each time it was set.
    if (bar.textContent !== warnings.join('\\n')) bar.textContent = warnings.join('\\n')
    if (warnings.length > 0 || !bar.hidden) warnedAt = performance.now()
    bar.hidden = warnings.length === 0
    document.body.classList.toggle('outage', performance.now() - warnedAt < ${redrawnWithinMs})
    setTimeout(check, ${checkEveryMs})
  }
  check()
}`
