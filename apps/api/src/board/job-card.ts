import type { JobStatus, QueueJob, QueueJobJson } from '@bull-board/api/typings/app'
import type { JobDossier, StoredStatus } from '#db'

/** Bull Board's tabs are fixed. A refusal is the handler's own answer, so it counts as completed. */
export const tabOfStatus: Record<StoredStatus, JobStatus> = {
  pending: 'waiting',
  committed: 'completed',
  rejected: 'completed',
  failed: 'failed',
  cancelled: 'failed',
  expired: 'failed',
}

const signOfStatus: Record<StoredStatus, string> = {
  pending: '…',
  committed: '✓',
  rejected: '⊘',
  failed: '✗',
  cancelled: '✗',
  expired: '✗',
}

export async function refuseChange(): Promise<never> {
  throw new Error('The dashboard is read-only.')
}

/** A job in the shape that Bull Board draws. */
export function cardOf(job: JobDossier): QueueJob {
  return {
    opts: {},
    toJSON: () => contentOf(job),
    getState: async () => tabOfStatus[job.status],
    promote: refuseChange,
    remove: refuseChange,
    retry: refuseChange,
  }
}

function contentOf(job: JobDossier): QueueJobJson {
  const { id, mutation, keys, status, failure, finishedAt } = job
  const outcome = JSON.parse(job.outcomeJson ?? 'null')
  const code = status !== 'committed' && outcome ? ` (${outcome.code})` : ''
  // An attempt that failed before the job committed or was refused should not paint it red.
  const stack = failure && tabOfStatus[status] !== 'completed' ? [failure] : []
  return {
    id,
    name: `${signOfStatus[status]} ${status}${code} · ${mutation}`,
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
    // No start is stored, and without one the board counts a job's duration from 1970.
    processedOn: finishedAt && job.acceptedAt.getTime(),
    finishedOn: finishedAt?.getTime(),
    progress: 0,
    opts: {},
  }
}
