import type { Place } from '#db'

export interface Rules {
  /** Nothing if this worker does not know the mutation or that version, and leaves it to one that does. */
  definitionOf(
    mutation: string,
    version: number,
  ): { groupCommit: boolean; resource?: object | undefined } | undefined
  /** Whether the lease can have this key. */
  mayHold(key: string): boolean
  /** Keys in one lease, though a first job gets all that it needs. */
  maxKeys: number
}

/**
 * The jobs that may run now, in order, in one transaction. `places` are the fronts of one or more
 * lines, by `seq`. Only one resource's jobs are taken from several lines at once.
 */
export function runnable<Job extends Place>(places: readonly Job[], rules: Rules): Job[] {
  const group = new Map<number, Job>()
  const keys = new Set<string>()
  const stoppedKeys = new Set<string>()
  const isOneLine = places.every(({ line }) => line === places[0]?.line)
  let resource: object | undefined

  for (const job of places) {
    if (group.has(job.seq)) continue
    const definition = rules.definitionOf(job.mutation, job.version)
    const isSolitary = !definition?.groupCommit || job.suspicion > 0
    const isFirstOnAllKeys =
      job.behind.every((seq) => group.has(seq)) && !job.keys.some((key) => stoppedKeys.has(key))
    const mayJoin =
      !isSolitary &&
      (isOneLine || (resource !== undefined && definition?.resource === resource)) &&
      keys.size + job.keys.filter((key) => !keys.has(key)).length <= rules.maxKeys
    const isDue = !job.backingOff && !job.paused
    const mayRun = definition && isDue && isFirstOnAllKeys && job.keys.every(rules.mayHold)

    if (mayRun && (group.size === 0 || mayJoin)) {
      if (group.size === 0) resource = definition.resource
      group.set(job.seq, job)
      for (const key of job.keys) keys.add(key)
      if (isSolitary) break
    } else {
      for (const key of job.keys) stoppedKeys.add(key)
    }
  }
  return [...group.values()]
}
