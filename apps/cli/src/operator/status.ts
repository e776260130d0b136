import type { SystemStatus } from '@inturn/core'
import { exitCodes } from './exit-codes.ts'
import { jobTable } from './jobs.ts'
import type { Action } from './session.ts'
import { ageOf, facts, paragraphs, table } from './text.ts'

export const showStatus: Action = async (session) => {
  const status = await (await session.operator()).status()
  const problem = findProblem(status)
  return {
    value: status,
    text: describeStatus,
    remark: problem,
    exitCode: problem ? exitCodes.unhealthy : exitCodes.done,
  }
}

function findProblem({ workers }: SystemStatus): string | undefined {
  if (!workers) return 'Redis does not answer, so no job starts. Check it, and REDIS_URL.'
  if (workers.length > 0) return undefined
  return 'No worker runs with this Redis and namespace. Start one, or check INTURN_NAMESPACE.'
}

function describeStatus(status: SystemStatus): string {
  const { stores, workers, oldest, recentFailures } = status
  const workerRows = (workers ?? []).map(({ host, pid, startedAt, mutations }) => [
    host,
    pid,
    ageOf(startedAt),
    Object.keys(mutations).length,
  ])
  return paragraphs(
    facts({
      Postgres: 'up',
      Redis: stores.redis ? 'up' : 'down',
      Workers: workers?.length ?? 'unknown',
      Backlog: status.backlog,
      Delayed: status.delayed,
      'Paused keys': status.pausedKeys,
      'Longest wait': oldest?.oldest && `${ageOf(oldest.oldest.since)}, on ${oldest.key}`,
    }),
    workerRows.length > 0 && table([['HOST', 'PID', 'UP', 'MUTATIONS'], ...workerRows]),
    recentFailures.length > 0 && `Latest failures\n${jobTable(recentFailures, 'FAILED')}`,
  )
}
