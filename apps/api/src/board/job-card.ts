import type { JobStatus, QueueJob, QueueJobJson } from '@bull-board/api/typings/app'
import { ProblemError } from '@inturn/client'
import type { Operator } from '@inturn/core'
import type { JobDetails, StatusFilter } from '@inturn/db'
import { endedJobsStay } from './refusals.ts'

/** Bull Board's tabs are fixed. A refusal is the handler's own answer, so it counts as completed. */
export const tabOfShelf: Record<StatusFilter, JobStatus> = {
  pending: 'waiting',
  delayed: 'delayed',
  committed: 'completed',
  rejected: 'completed',
  failed: 'failed',
  cancelled: 'failed',
  expired: 'failed',
}

const signOfShelf: Record<StatusFilter, string> = {
  pending: '…',
  delayed: '…',
  committed: '✓',
  rejected: '⊘',
  failed: '✗',
  cancelled: '✗',
  expired: '✗',
}

export async function refuseChange(): Promise<never> {
  throw new Error('The dashboard cannot do this to a job.')
}

/** A job in the shape that Bull Board draws. */
export function cardOf(job: JobDetails, isRetried: boolean, operator: Operator): QueueJob {
  const shelf = job.status === 'pending' && job.dueAt ? 'delayed' : job.status
  return {
    opts: {},
    toJSON: () => contentOf(job, shelf, isRetried),
    getState: async () => tabOfShelf[shelf],
    promote: refuseChange,
    async remove() {
      if (job.status !== 'pending') throw new ProblemError('too_late', endedJobsStay)
      await operator.cancel(job.id)
    },
    async retry() {
      await operator.retry(job.id)
    },
  }
}

function contentOf(job: JobDetails, shelf: StatusFilter, isRetried: boolean): QueueJobJson {
  const { id, mutation, keys, status, failure, finishedAt, dueAt } = job
  const outcome = JSON.parse(job.outcomeJson ?? 'null')
  const code = status !== 'committed' && outcome ? ` (${outcome.code})` : ''
  // An attempt that failed before the job committed or was refused should not paint it red.
  const stack = failure && tabOfShelf[shelf] !== 'completed' ? [failure] : []
  const timing = dueAt && { delay: dueAt.getTime() - job.acceptedAt.getTime() }
  return {
    id,
    name: `${signOfShelf[shelf]} ${shelf}${code} · ${mutation}${isRetried ? ' · retried' : ''}`,
    data: {
      keys,
      input: JSON.parse(job.inputJson ?? 'null'),
      ...(job.callerId && { caller: job.callerId }),
    },
    returnvalue: finishedAt && { status, [status === 'committed' ? 'result' : 'error']: outcome },
    failedReason: stack[0]?.split('\n', 1)[0] ?? '',
    stacktrace: stack,
    attemptsMade: job.attempts,
    timestamp: job.acceptedAt.getTime(),
    ...timing,
    // No start is stored, and without one the board counts a job's duration from 1970.
    processedOn: finishedAt && job.acceptedAt.getTime(),
    finishedOn: finishedAt?.getTime(),
    progress: 0,
    // Where the two delays differ, the board says that someone changed it.
    opts: { ...timing },
  }
}
