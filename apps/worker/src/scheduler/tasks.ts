import type { QueuedJob } from '@inturn/db'

// These pure functions decide which of the jobs that were read may run, and which share a slot.
// Every list of jobs here is ordered by `seq`.

/** Keeps the jobs that pass the test and do not share a key with an earlier one that was dropped. */
export function keepInOrder(
  jobs: readonly QueuedJob[],
  passes: (job: QueuedJob) => boolean,
): QueuedJob[] {
  const blocked = new Set<string>()
  return jobs.filter((job) => {
    if (!(blocked.size > 0 && job.keys.some((key) => blocked.has(key))) && passes(job)) return true
    for (const key of job.keys) blocked.add(key)
    return false
  })
}

/**
 * Returns the jobs that are due, and that have only other returned jobs ahead of them in any line.
 */
export function runnable(
  jobs: readonly QueuedJob[],
  isKnown: (job: QueuedJob) => boolean,
): QueuedJob[] {
  const kept = new Set<number>([0])
  return keepInOrder(jobs, (job) => {
    const isDue = isKnown(job) && !job.isPaused && !job.isBackingOff
    const mayRun = isDue && job.ahead.every((seq) => kept.has(seq))
    if (mayRun) kept.add(job.seq)
    return mayRun
  })
}

export interface Sharing {
  /** Jobs of one kind may share a transaction. A job without a kind needs its own. */
  kindOf(job: QueuedJob): string | undefined
  /** How many jobs may share a transaction that begins with this one. */
  limitFor(job: QueuedJob): number
  /** Whether the job needs a special slot or a permit, which it cannot share with any other job. */
  needsOwnSlot(job: QueuedJob): boolean
}

interface Group {
  jobs: QueuedJob[]
  /**
   * The keys that all the group's jobs share. On these, each job must wait for earlier ones anyway.
   */
  commonKeys: readonly string[]
  /** Set while all the group's jobs are of one kind, so that jobs of other keys may join it. */
  kind: string | undefined
}

/**
 * Sorts runnable jobs into groups that have no key in common, so that each can have a slot. A group is
 * the front of one line, or jobs that can share a transaction. A job that fits no group is left out.
 */
export function groupForSlots(jobs: readonly QueuedJob[], sharing: Sharing): QueuedJob[][] {
  const groups: Group[] = []
  const groupOfKey = new Map<string, Group>()
  const newestOfKind = new Map<string, Group>()

  function groupWithRoom(kind: string | undefined): Group | undefined {
    const group = kind === undefined ? undefined : newestOfKind.get(kind)
    const hasRoom = group && group.jobs.length < sharing.limitFor(group.jobs[0] as QueuedJob)
    return hasRoom && group.kind === kind ? group : undefined
  }

  keepInOrder(jobs, (job) => {
    const owner = job.keys.map((key) => groupOfKey.get(key)).find(Boolean)
    if (owner && job.keys.some((key) => (groupOfKey.get(key) ?? owner) !== owner)) return false
    // A job that has failed or met a lock may do so again, and must not hold up other keys.
    const kind = job.wasRetried ? undefined : sharing.kindOf(job)
    let group = owner ?? groupWithRoom(kind)
    if (group) {
      const commonKeys = group.commonKeys.filter((key) => job.keys.includes(key))
      const isSameKind = kind !== undefined && kind === group.kind
      if (!isSameKind && commonKeys.length === 0) return false
      if (sharing.needsOwnSlot(job) || sharing.needsOwnSlot(group.jobs[0] as QueuedJob))
        return false
      Object.assign(group, { commonKeys, kind: isSameKind ? kind : undefined })
    } else {
      group = { jobs: [], commonKeys: job.keys, kind }
      groups.push(group)
      if (kind !== undefined) newestOfKind.set(kind, group)
    }
    group.jobs.push(job)
    for (const key of job.keys) groupOfKey.set(key, group)
    return true
  })
  return groups.map((group) => group.jobs)
}

/** Returns the first jobs of a group, as many as may share a transaction. */
export function nextBatch(jobs: readonly QueuedJob[], sharing: Sharing): QueuedJob[] {
  const first = jobs[0] as QueuedJob
  const kind = sharing.kindOf(first)
  const candidates = jobs.slice(0, kind === undefined ? 1 : sharing.limitFor(first))
  const otherKind = candidates.findIndex((job) => sharing.kindOf(job) !== kind)
  return otherKind === -1 ? candidates : candidates.slice(0, otherKind)
}
