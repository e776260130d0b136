// Explains to an operator what one job waits for: a place in line before it runs, and its `onEnd`
// call afterwards.

import {
  listFailingOnEndCalls,
  listMutationPauses,
  type Pool,
  readLinesOfJob,
  readOnEndCall,
  type StoredOnEndCall,
} from '@inturn/db'
import { AheadCounter } from '../jobs/ahead-counter.ts'
import { hidePasswords } from '../telemetry/log.ts'
import { mutationPausedReason, type Reason, reasonCodes } from './reason.ts'
import type { JobSummary, KeySummary } from './views.ts'

export const waitCodes = ['delayed', ...reasonCodes] as const

export interface JobWait {
  /** This is `delayed` or `mutation_paused`, or else the reason of `key`. */
  code: (typeof waitCodes)[number]
  message: string
  /** The key that holds the job up. It is null while the job is delayed. */
  key: string | null
  /** The jobs before this one in its longest line, up to `limits.maxAhead`. It is null while the job is delayed. */
  ahead: number | null
}

/** An `onEnd` call that has yet to succeed. */
export interface OnEndCallView extends Omit<StoredOnEndCall, 'runAt'> {
  nextRunAt: string
}

type ReasonOf = (line: Pick<KeySummary, 'key' | 'paused'>) => Promise<Reason>

export const maxListedOnEndCalls = 50

export class JobWaits {
  readonly #pool: Pool
  readonly #reasonOf: ReasonOf
  readonly #aheadCounter: AheadCounter

  constructor(pool: Pool, reasonOf: ReasonOf) {
    this.#pool = pool
    this.#reasonOf = reasonOf
    this.#aheadCounter = new AheadCounter(pool)
  }

  async of(job: JobSummary): Promise<{ waiting: JobWait | null; onEnd: OnEndCallView | null }> {
    if (job.status === 'pending') return { waiting: await this.#waitOf(job), onEnd: null }
    const call = await readOnEndCall(this.#pool, job.id)
    return { waiting: null, onEnd: call ? viewOf(call) : null }
  }

  async failingOnEndCalls(): Promise<OnEndCallView[]> {
    return (await listFailingOnEndCalls(this.#pool, maxListedOnEndCalls)).map(viewOf)
  }

  async #waitOf({ id, mutation, dueAt }: JobSummary): Promise<JobWait | null> {
    if (dueAt) {
      const message = `The job is delayed, and joins its lines at ${dueAt}.`
      return { code: 'delayed', message, key: null, ahead: null }
    }
    const lines = await readLinesOfJob(this.#pool, id)
    const notFirstIn = lines.filter(({ isFirst }) => !isFirst)
    // A pause comes first, because only an operator can end it.
    const line = lines.find(({ pausedAt }) => pausedAt) ?? notFirstIn[0] ?? lines[0]
    if (!line) return null
    const { key, seq, pausedAt, pausedBy } = line
    const [reason, ahead, pauses] = await Promise.all([
      this.#reasonOf({ key, paused: pausedAt && { at: pausedAt.toISOString(), jobId: pausedBy } }),
      this.#aheadCounter.count(
        notFirstIn.map((other) => other.key),
        seq,
      ),
      listMutationPauses(this.#pool),
    ])
    // The key's reason is about its first job, which may be of another mutation.
    if (!line.isFirst && !pausedAt && pauses.some((pause) => pause.mutation === mutation)) {
      return { ...mutationPausedReason(mutation), key, ahead }
    }
    // A job that is first in all its lines can still wait for a lease on another of its keys.
    const leasedKey = line.isFirst ? reason.keys?.[0] : undefined
    const { code, message } = leasedKey
      ? await this.#reasonOf({ key: leasedKey, paused: null })
      : reason
    return { code, message, key: leasedKey ?? key, ahead }
  }
}

function viewOf({ runAt, failure, ...call }: StoredOnEndCall): OnEndCallView {
  return { ...call, failure: failure && hidePasswords(failure), nextRunAt: runAt.toISOString() }
}
