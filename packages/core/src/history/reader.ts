import { type HistoryRow, type Pool, readHistoryRows, rowSeconds } from '@inturn/db'
import { z } from 'zod'
import { check } from '../operations/queries.ts'
import { sharedRead } from '../operations/shared-read.ts'
import {
  type Counts,
  type EndedCounts,
  type Histogram,
  highest,
  mergeCounts,
  percentile,
} from './counts.ts'

export const historyRanges = ['hour', 'day'] as const
export type HistoryRange = (typeof historyRanges)[number]

export interface HistoryQuery {
  /** The default is `hour`. */
  range?: HistoryRange | undefined
}

export interface Percentiles {
  p50: number
  p99: number
}

export interface PeriodSummary {
  ended: EndedCounts
  /** The time from joining the line to the outcome, less the last run. */
  waitMs: Percentiles | null
  runMs: Percentiles | null
  /** The highest backlog that was measured, or null if none was. */
  backlog: number | null
}

export interface HistoryPoint extends PeriodSummary {
  /** When the period began. */
  at: string
  /** False if no worker reported in the period, because none ran or Postgres was down. */
  hadWorker: boolean
}

export interface History {
  range: HistoryRange
  stepSeconds: number
  /** One point for each period, oldest first. The last period has not ended. */
  points: HistoryPoint[]
  total: PeriodSummary
  /** The keys on which the most jobs ended. With many keys, a count may be too low. */
  hottestKeys: { key: string; jobs: number }[]
  /** The mutations whose runs ended in a serialization failure. */
  conflicts: { mutation: string; count: number }[]
}

const periodsOf = {
  hour: { seconds: rowSeconds.minute, count: 60 },
  day: { seconds: rowSeconds.quarter, count: 96 },
}
const shownKeys = 10
/** A read has this many rows only if there are dozens of busy workers. */
const manyRows = 500
const reuseManyRowsMs = 5_000
const querySchema = z.strictObject({ range: z.enum(historyRanges).default('hour') })

export class HistoryReader {
  readonly #reads: Record<HistoryRange, () => Promise<{ history: History }>>

  constructor(pool: Pool) {
    const reader = (range: HistoryRange): (() => Promise<{ history: History }>) =>
      sharedRead(
        async () => {
          const { seconds, count } = periodsOf[range]
          const { fromMs, rows } = await readHistoryRows<Counts>(pool, seconds, count)
          return { history: historyOf(range, fromMs, rows), rowCount: rows.length }
        },
        ({ rowCount }) => (rowCount > manyRows ? reuseManyRowsMs : 0),
      )
    this.#reads = { hour: reader('hour'), day: reader('day') }
  }

  async read(query: HistoryQuery = {}): Promise<History> {
    return (await this.#reads[check(querySchema, query).range]()).history
  }
}

function historyOf(range: HistoryRange, fromMs: number, rows: HistoryRow<Counts>[]): History {
  const { seconds, count } = periodsOf[range]
  const stepMs = seconds * 1_000
  const periods = Array.from({ length: count }, (): Counts[] => [])
  for (const { atMs, counts } of rows) {
    // A sample may have been written in the next period, just after the read took its time.
    periods[Math.min(Math.floor((atMs - fromMs) / stepMs), count - 1)]?.push(counts)
  }
  const merged = periods.map(mergeCounts)
  const total = mergeCounts(merged)
  const keyCounts = rows.flatMap(({ hotKeys }) => Object.entries(hotKeys))
  return {
    range,
    stepSeconds: seconds,
    points: merged.map(summaryOf).map((summary, index) => ({
      at: new Date(fromMs + index * stepMs).toISOString(),
      hadWorker: summary.backlog !== null || summary.waitMs !== null || summary.runMs !== null,
      ...summary,
    })),
    total: summaryOf(total),
    hottestKeys: highest(keyCounts, shownKeys).map(([key, jobs]) => ({ key, jobs })),
    conflicts: (total.conflicts ?? []).map(([mutation, count]) => ({ mutation, count })),
  }
}

function summaryOf({ ended, waitMs, runMs, backlog }: Counts): PeriodSummary {
  return {
    ended: { committed: 0, rejected: 0, failed: 0, cancelled: 0, expired: 0, ...ended },
    waitMs: percentilesOf(waitMs),
    runMs: percentilesOf(runMs),
    backlog: backlog ?? null,
  }
}

function percentilesOf(histogram: Histogram | undefined): Percentiles | null {
  const [p50, p99] = [percentile(histogram, 0.5), percentile(histogram, 0.99)]
  return p50 === null || p99 === null ? null : { p50, p99 }
}
