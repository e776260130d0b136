import { setTimeout as sleep } from 'node:timers/promises'
import { limits } from '@inturn/client'
import {
  type InsertedJob,
  insertJobs,
  isLockTimeout,
  isTransient,
  isUnreachable,
  type NewJob,
  type Pool,
  statementTimeoutMs,
} from '@inturn/db'
import { batched } from '../batched.ts'
import type { Backlogs } from './backlogs.ts'

export type RecordedJob = Pick<NewJob, 'mutation' | 'keys' | 'delayMs'> & InsertedJob

/** One request's jobs. They are recorded together, so that their order holds. */
type Submit = readonly NewJob[]

/** A job's record if it is new, or nothing if it is a repeat. One that found no room may be a repeat too. */
export type Entry = RecordedJob | 'crowded out' | undefined

/** An entry for each job of a submit. */
type Receipt = Entry[]

const blockedRetryMs = 100
const largeSubmitBytes = 1024 * 1024
const minJobWeight = limits.maxBatchBytes / limits.maxBatchJobs

/** Submits that arrive together share one insert, and `onRecorded` hears of its new jobs once. */
export function createRecorder(
  pool: Pool,
  onRecorded: (jobs: RecordedJob[]) => void,
  backlogs?: Backlogs,
): (submit: Submit) => Promise<Receipt> {
  async function insertTogether(submits: Submit[]): Promise<Receipt[]> {
    const firstWithId = new Map<string, NewJob>()
    for (const submit of submits) {
      for (const job of submit) if (!firstWithId.has(job.id)) firstWithId.set(job.id, job)
    }

    const jobs = [...firstWithId.values()]
    const { inserted, crowdedOut } = backlogs
      ? await backlogs.insert(jobs)
      : { inserted: await insertJobs(pool, jobs) }
    const recorded = new Map<NewJob, RecordedJob>()
    for (const { id, seq, acceptedAtMs } of inserted) {
      const job = firstWithId.get(id) as NewJob
      const { mutation, keys, delayMs } = job
      recorded.set(job, { id, mutation, keys, delayMs, seq, acceptedAtMs })
    }
    const records = [...recorded.values()]
    backlogs?.add(records)
    if (records.length > 0) onRecorded(records)
    const entryOf = (job: NewJob): Entry =>
      recorded.get(job) ?? (crowdedOut?.has(job.id) ? 'crowded out' : undefined)
    return submits.map((submit) => submit.map(entryOf))
  }

  // Halving finds a submit that is bad or blocked, so that it neither fails nor stalls the others.
  async function insertOrSplit(
    submits: Submit[],
    deadline: number,
  ): Promise<(Receipt | Promise<Receipt>)[]> {
    try {
      return await insertTogether(submits)
    } catch (error) {
      if (isUnreachable(error)) throw error
      if (submits.length > 1) {
        const middle = submits.length >> 1
        return [submits.slice(0, middle), submits.slice(middle)].flatMap((half) =>
          apart(half, insertOrSplit(half, deadline)),
        )
      }
      const worthRetrying = isLockTimeout(error) || isTransient(error)
      if (!worthRetrying || performance.now() > deadline) return [Promise.reject(error)]
      const retried = sleep(blockedRetryMs).then(() => insertOrSplit(submits, deadline))
      return apart(submits, retried)
    }
  }

  const queue = (maxInFlight: number): ((submit: Submit) => Promise<Receipt>) =>
    batched((submits) => insertOrSplit(submits, performance.now() + statementTimeoutMs), {
      maxInFlight,
      maxWeight: limits.maxBatchBytes,
      weigh: (submit) => bytesOf(submit, minJobWeight),
    })
  // Large submits queue apart, so that a small one neither waits for them nor times out with them.
  const [small, large] = [queue(2), queue(1)]
  return (submit) => (bytesOf(submit) > largeSubmitBytes ? large : small)(submit)
}

function bytesOf(submit: Submit, minPerJob = 0): number {
  return submit.reduce((sum, job) => sum + Math.max(job.inputJson.length, minPerJob), 0)
}

/** A promise per submit, so that the batch need not wait for them. */
function apart(
  submits: Submit[],
  receipts: Promise<(Receipt | Promise<Receipt>)[]>,
): Promise<Receipt>[] {
  return submits.map(async (_, index) => await ((await receipts)[index] as Receipt))
}
