// What the history says of one job.
import type { History, Operation, Request, Told } from '../history.ts'
import { isEffect } from './model.ts'

export function isFinal({ job }: Request): boolean {
  return job !== undefined && job.status !== 'pending'
}

/** As its client was told. Of a follow-up, or a job that was in doubt, as it was recorded. */
export function outcomeOf({ requests, records }: Operation): Told | undefined {
  return requests.find(isFinal)?.job ?? records.find(({ status }) => status !== 'pending')
}

/** It may have taken effect, or may yet. */
export function isInDoubt({ status }: Request): boolean {
  return status === undefined || status >= 500
}

/** The job was not recorded before this. */
export function sentAt({ requests, records }: Operation): number {
  return records[0]?.parentRanAt ?? Math.min(...requests.map(({ beganAt }) => beganAt))
}

/** The job was recorded by this time, which is infinite if no client learnt of it. */
export function acceptedAt({ requests }: Operation): number {
  return Math.min(...requests.filter(({ job }) => job).map(({ endedAt }) => endedAt))
}

export function byLabel(operations: Operation[]): Map<string, Operation> {
  return new Map(operations.map((operation) => [operation.input.label, operation]))
}

/** By label, for each job that committed: when the run began that it committed with. */
export function committedRuns({ operations, entries }: History): Map<string, number> {
  const runs = new Map(entries.map(({ label, ranAt }) => [label, ranAt]))
  for (const operation of operations.filter(isEffect)) {
    const result = outcomeOf(operation)?.result as { ranAt: number } | undefined
    if (result) runs.set(operation.input.label, result.ranAt)
  }
  return runs
}
