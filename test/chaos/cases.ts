import { runsByLabel } from './audit/effects.ts'
import { isExcused, measureUsage } from './audit/limits.ts'
import { hasOnEnd, isEffect, isVersioned, limits, staticSchedule } from './audit/model.ts'
import { isBehind } from './audit/timing.ts'
import { byLabel, isInDoubt, outcomeOf } from './audit/told.ts'
import type { History, Operation, Pause } from './history.ts'

export interface Case {
  name: string
  count: number
  /** It takes luck, so a short run may have none. */
  isRare: boolean
}

/** How often each of the auditor's rules had something to judge. */
export function countCases(history: History, watchersOvertaken: number): Case[] {
  const { operations, pauses, probes, pruning, increments } = history
  const labelled = byLabel(operations)
  const runs = runsByLabel(history)
  const releases = new Map(history.entries.map(({ label, release }) => [label, release]))

  const total = (name: string, count: number, isRare = false) => ({ name, count, isRare })
  const jobs = (name: string, fits: (job: Operation) => unknown, isRare = false) =>
    total(name, operations.filter(fits).length, isRare)
  const ended = (job: Operation, status: string) => outcomeOf(job)?.status === status
  const exists = (job: Operation) => job.records.length > 0
  const parentOf = (job: Operation) => labelled.get(job.parent ?? '')
  const got = (job: Operation, purpose: string, status: number) =>
    job.requests.some((request) => request.purpose === purpose && request.status === status)
  const heldBy = (by: Pause['by']) => (job: Operation) =>
    exists(job) && pauses.some((pause) => pause.by === by && isBehind(job, pause))
  const ranAs = (version: number, release: number) => (job: Operation) =>
    isVersioned(job) &&
    job.records[0]?.version === version &&
    releases.get(job.input.label) === release
  const incrementedBy =
    (...names: string[]) =>
    (job: Operation) =>
      job.input.counter && names.includes(job.mutation) && ended(job, 'committed')
  const answered = (start: string) =>
    probes.filter(({ path, status }) => path.startsWith(start) && status === 200).length
  const { schedules, endNotices, limitedRuns, outages } = history
  const countTicks = (isStatic: boolean) =>
    schedules.filter(({ id }) => (id === staticSchedule) === isStatic).flatMap(({ ticks }) => ticks)
      .length
  const ticksAfterFailure = schedules.flatMap(({ ticks }) =>
    ticks.filter((_, index) => ticks[index - 1]?.status === 'failed'),
  )
  const noticed = new Set(endNotices.map(({ jobId }) => jobId))
  const usage = measureUsage(limitedRuns).filter(({ run }) => !isExcused(run, outages))

  const always = [
    jobs('Follow-ups that ended', (job) => job.parent && exists(job)),
    jobs(
      'Follow-ups of effects',
      (job) => job.parent && exists(job) && isEffect(parentOf(job) as Operation),
    ),
    jobs('Follow-ups undone with their parent', (job) => job.parent && !exists(job)),
    jobs('Effects that committed', (job) => isEffect(job) && ended(job, 'committed')),
    jobs(
      'Effects that a fault made run again',
      (job) => (runs.get(job.input.label)?.length ?? 0) > (outcomeOf(job)?.attempts ?? 0),
      true,
    ),
    jobs('Effects cancelled by their caller', (job) => isEffect(job) && got(job, 'cancel', 200)),
    jobs('Effects that expired', (job) => isEffect(job) && ended(job, 'expired')),
    jobs('Transactions that committed', (job) => job.origin === 'transaction' && exists(job)),
    jobs('Transactions that did not', (job) => job.origin === 'transaction' && !exists(job)),
    jobs(
      'Transactions whose client could not tell',
      (job) => job.origin === 'transaction' && job.requests.some(isInDoubt),
      true,
    ),
    jobs('Delayed jobs that committed', (job) => job.delayMs && ended(job, 'committed')),
    jobs(
      'Jobs that started before their expiry',
      (job) => job.expiresInMs && ended(job, 'committed'),
    ),
    jobs("Callers' cancels that won", (job) => got(job, 'cancel', 200)),
    jobs("Callers' cancels that came too late", (job) => got(job, 'cancel', 409)),
    jobs("Operators' cancels that won", (job) => got(job, 'operator cancel', 200)),
    jobs("Jobs behind an operator's pause", heldBy('operator')),
    jobs("Jobs behind a failure's pause", heldBy('failure')),
    jobs('Retries, each asked for three times', (job) => job.origin === 'retry' && exists(job)),
    jobs('Jobs turned down with 429', (job) => got(job, 'submit', 429) && !exists(job)),
    jobs('Jobs of version 1 on an old worker', ranAs(1, 1)),
    jobs('Jobs of version 1 on a new worker', ranAs(1, 2)),
    jobs('Jobs of version 2', ranAs(2, 2)),
    jobs('Wrong-key increments by plain jobs', incrementedBy('withdraw', 'transfer')),
    jobs('Wrong-key increments with groupCommit', incrementedBy('deposit', 'wire')),
    jobs('Wrong-key increments by a resource', incrementedBy('reward')),
    total(
      'Increments that bypassed inturn',
      increments.filter(({ label }) => label === null).length,
    ),
    total('Ticks of the static schedule', countTicks(true)),
    total("Ticks of handlers' schedules", countTicks(false)),
    total('Ticks that followed a failed tick', ticksAfterFailure.length),
    jobs(
      'Schedules undone with their job',
      (job) => job.input.commits && (ended(job, 'rejected') || ended(job, 'failed')),
    ),
    ...['committed', 'rejected', 'failed', 'cancelled', 'expired'].map((status) =>
      jobs(
        `Follow-ups from onEnd of ${status} jobs`,
        (job) => hasOnEnd(job) && ended(job, status) && noticed.has(job.records[0]?.id),
      ),
    ),
    total(
      'Runs that filled a concurrency above 1',
      usage.filter(
        ({ run, running }) => running > 1 && running === limits[run.mutation].concurrency,
      ).length,
    ),
    total(
      'Runs that filled a rate',
      usage.filter(({ run, startsInWindow }) => startsInWindow === limits[run.mutation].rate?.max)
        .length,
    ),
    total('Scrapes answered', answered('/metrics')),
    total('Reads of /admin answered', answered('/admin')),
  ]
  if (!pruning) return always
  return [
    ...always,
    jobs('Jobs pruned', (job) => job.records[0]?.keptMs),
    jobs(
      'Jobs pending for longer than the retention',
      (job) => (job.delayMs ?? 0) > pruning.retentionMs && ended(job, 'committed'),
    ),
    total('Events pruned', pruning.events.count),
    total('Watchers told that events were pruned', watchersOvertaken, true),
    total('Stale fences tried on pruned keys', pruning.staleFences.length),
  ]
}
