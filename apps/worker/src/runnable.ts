import type { Place } from '#db'

export interface Rules {
  /** Nothing if this worker does not know the mutation, and so leaves it to one that does. */
  definitionOf(mutation: string): { groupCommit: boolean } | undefined
  /** Whether one lease can cover all these keys. */
  covers(keys: ReadonlySet<string>): boolean
}

/** The jobs at the front of a line that may run now, in order, in one transaction. */
export function runnable<Job extends Place>(line: readonly Job[], rules: Rules): Job[] {
  const group = new Map<number, Job>()
  const keys = new Set<string>()
  for (const job of line) {
    const definition = rules.definitionOf(job.mutation)
    const firstOnAllKeys = job.behind.every((seq) => group.has(seq))
    if (!definition || job.backingOff || !firstOnAllKeys) break

    const solitary = !definition.groupCommit || job.suspicion > 0
    for (const key of job.keys) keys.add(key)
    if ((solitary && group.size > 0) || !rules.covers(keys)) break
    group.set(job.seq, job)
    if (solitary) break
  }
  return [...group.values()]
}
