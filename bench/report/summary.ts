import { catalog } from '../contenders/catalog.ts'
import { type Costs, costNames } from '../profile.ts'
import { rows } from '../rows.ts'
import { type Target, targets } from '../targets.ts'
import {
  type Cell,
  type Locking,
  lockingNames,
  type Metric,
  type Trial,
  type Watching,
  watchingNames,
} from '../trial.ts'
import { median, type Spread, spreadOf } from './statistics.ts'

export interface Result extends Cell, Record<Metric, Spread> {
  isLatencyLow: boolean
  perJob: Costs | undefined
  locking: Locking | undefined
  watching: Watching | undefined
}

/** Ratios are taken within each round, where both sides met the same machine. */
export interface Comparison extends Spread {
  target: Target
  over: Cell | undefined
  /** `incomplete`: the target is over the best peer, and some of the row's peers were left out. */
  verdict: 'met' | 'short' | 'reported' | 'incomplete'
}

export interface Report {
  environment: Record<string, string>
  results: Result[]
  comparisons: Comparison[]
  trials: Trial[]
}

export function summarize(trials: Trial[]): Pick<Report, 'results' | 'comparisons'> {
  const results = trials
    .filter(({ round }) => round === 1)
    .map((cell) => resultOf(cell, trialsOf(trials, cell)))
  return { results, comparisons: targets.flatMap((target) => compare(target, results, trials)) }
}

function trialsOf(trials: Trial[], cell: Cell): Trial[] {
  return trials.filter(({ row, contender }) => row === cell.row && contender === cell.contender)
}

function resultOf({ row, contender, perJob, locking, watching }: Trial, rounds: Trial[]): Result {
  const spread = (metric: Metric) => spreadOf(rounds.map((trial) => trial[metric]))
  return {
    row,
    contender,
    rate: spread('rate'),
    p50Ms: spread('p50Ms'),
    p99Ms: spread('p99Ms'),
    workerMb: spread('workerMb'),
    connections: spread('connections'),
    isLatencyLow: rounds.some((trial) => trial.isLatencyLow),
    perJob:
      perJob &&
      mediansOf(
        costNames,
        rounds.flatMap((trial) => trial.perJob ?? []),
      ),
    locking:
      locking &&
      mediansOf(
        lockingNames,
        rounds.flatMap((trial) => trial.locking ?? []),
      ),
    watching:
      watching &&
      mediansOf(
        watchingNames,
        rounds.flatMap((trial) => trial.watching ?? []),
      ),
  }
}

function mediansOf<Name extends string>(
  names: readonly Name[],
  rounds: Record<Name, number>[],
): Record<Name, number> {
  const medians = names.map((name) => [name, median(rounds.map((figures) => figures[name]))])
  return Object.fromEntries(medians)
}

function compare(target: Target, results: Result[], trials: Trial[]): Comparison[] {
  const { metric } = target
  const own = trialsOf(trials, target)
  if (own.length === 0) return []
  if (!target.over) {
    const spread = spreadOf(own.map((trial) => trial[metric]))
    // A bound on a figure itself, such as memory, has to hold in every round.
    return [{ target, over: undefined, ...spread, verdict: judge(target, spread.max) }]
  }

  const { row = target.row, contender: wanted = target.contender } = target.over
  const isRival = (name: Cell['contender']): boolean =>
    wanted === 'best peer' ? catalog[name].kind === 'peer' : name === wanted
  const rivals = results.filter((result) => result.row === row && isRival(result.contender))
  const best = rivals
    .toSorted((a, b) => a[metric].median - b[metric].median)
    .at(metric === 'rate' ? -1 : 0)
  if (!best) return []
  const theirs = trialsOf(trials, best)
  const spread = spreadOf(own.map((trial, at) => trial[metric] / (theirs[at] as Trial)[metric]))
  const isComplete = rows[row].contenders
    .filter(isRival)
    .every((name) => rivals.some(({ contender }) => contender === name))
  const verdict = judge(target, spread.median)
  return [
    {
      target,
      over: { row, contender: best.contender },
      ...spread,
      verdict: verdict === 'met' && !isComplete ? 'incomplete' : verdict,
    },
  ]
}

function judge({ atLeast, atMost }: Target, value: number): Comparison['verdict'] {
  if (atLeast !== undefined) return value >= atLeast ? 'met' : 'short'
  if (atMost !== undefined) return value <= atMost ? 'met' : 'short'
  return 'reported'
}
