import { type ContenderName, catalog } from '../contenders/catalog.ts'
import { type Costs, costNames } from '../profile.ts'
import { type Baseline, type Ratio, ratios } from '../ratios.ts'
import {
  type Cell,
  type Idling,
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
  idling: Idling | undefined
  lostShare: number | undefined
}

/** Ratios are taken within each round, where both sides met the same machine. */
export interface Comparison extends Spread {
  ratio: Ratio
  over: Cell
  /** The range of the rounds' ratios includes 1, so neither side is known to be ahead. */
  isTie: boolean
  /** One side's waits were cut short when the load ended, so the ratio is inexact. */
  isInexact: boolean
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
  return { results, comparisons: ratios.flatMap((ratio) => compare(ratio, results, trials)) }
}

function trialsOf(trials: Trial[], cell: Cell): Trial[] {
  return trials.filter(({ row, contender }) => row === cell.row && contender === cell.contender)
}

function resultOf(first: Trial, rounds: Trial[]): Result {
  const { row, contender, perJob, locking, watching, idling } = first
  const lostShares = rounds.flatMap((trial) => trial.lostShare ?? [])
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
    idling,
    lostShare: lostShares.length > 0 ? median(lostShares) : undefined,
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

function compare(ratio: Ratio, results: Result[], trials: Trial[]): Comparison[] {
  const { metric } = ratio
  const { row = ratio.row, contender: baseline = ratio.contender } = ratio.over
  const own = trialsOf(trials, ratio)
  const best = results
    .filter((result) => result.row === row && isAmong(baseline, result.contender))
    .filter((result) => !Number.isNaN(result[metric].median))
    .toSorted((a, b) => a[metric].median - b[metric].median)
    .at(metric === 'rate' ? -1 : 0)
  if (own.length === 0 || !best) return []
  const theirs = trialsOf(trials, best)
  const spread = spreadOf(own.map((trial, at) => trial[metric] / (theirs[at] as Trial)[metric]))
  const isTie = spread.min <= 1 && spread.max >= 1
  const isInexact = metric !== 'rate' && [...own, ...theirs].some((trial) => trial.isLatencyLow)
  return [{ ratio, over: { row, contender: best.contender }, ...spread, isTie, isInexact }]
}

function isAmong(baseline: Baseline, name: ContenderName): boolean {
  const { kind, hasServer } = catalog[name]
  if (baseline === 'best peer') return kind === 'peer'
  if (baseline === 'best queue') return kind === 'peer' && hasServer
  return name === baseline
}
