import type { ContenderName } from './contenders/catalog.ts'
import type { RowName } from './rows.ts'
import type { Metric } from './trial.ts'

/** The best is chosen by the ratio's metric, among those that ran. A row lock is a peer but no queue. */
export type Baseline = ContenderName | 'best peer' | 'best queue'

export interface Ratio {
  row: RowName
  contender: ContenderName
  metric: Metric
  /** What the figure is divided by: the same row and contender, except for what is named here. */
  over: { row?: RowName; contender?: Baseline }
}

const plain = 'inturn-plain'
const group = 'inturn-group'
const resource = 'inturn-resource'

function overContender(
  row: RowName,
  contender: ContenderName,
  baseline: Baseline,
  metric: Metric = 'rate',
): Ratio {
  return { row, contender, metric, over: { contender: baseline } }
}

function overRow(
  row: RowName,
  contender: ContenderName,
  baseline: RowName,
  metric: Metric = 'rate',
): Ratio {
  return { row, contender, metric, over: { row: baseline } }
}

/** The report lists each of these whose two sides were measured. */
export const ratios: Ratio[] = [
  overContender('one-key', plain, 'best queue'),
  overContender('one-key', plain, 'for-update'),
  overContender('one-key', plain, 'no-lock'),
  overContender('one-key', group, 'best queue'),
  overContender('one-key', group, 'for-update'),
  overContender('one-key', resource, 'for-update'),
  overContender('one-key', resource, 'bare-update'),
  overContender('one-key', 'inturn-checked', resource),
  overContender('one-key', 'inturn-joined', plain),
  ...(['one-key-256', 'one-key-16', 'one-key-1ms', 'flash-sale'] as const).flatMap((row) => [
    overContender(row, plain, 'for-update'),
    overContender(row, resource, 'for-update'),
  ]),
  overContender('merchant', resource, 'for-update'),
  overContender('many-keys', plain, 'pg-boss'),
  overContender('many-keys', plain, 'bullmq-mutex'),
  overContender('many-keys', plain, 'no-lock'),
  overContender('many-keys', group, 'pg-boss'),
  overContender('many-keys', group, 'bullmq-mutex'),
  overContender('many-keys', resource, 'best peer'),
  overContender('many-keys', 'inturn-joined', plain),
  ...(['pending', 'retained', 'snapshot'] as const).flatMap((row) => [
    overRow(row, plain, 'many-keys'),
    overRow(row, resource, 'many-keys'),
  ]),
  overContender('idle', plain, 'bullmq-mutex', 'p50Ms'),
  overContender('idle', resource, 'bullmq-mutex', 'p50Ms'),
  overContender('http', 'inturn-http', 'bullmq-http'),
  overRow('workers-2', plain, 'workers-1'),
  overRow('workers-4', plain, 'workers-1'),
  ...(['cold-hot', 'cold-slow', 'cold-locked'] as const).flatMap((row) => [
    overRow(row, plain, 'cold-idle', 'p50Ms'),
    overRow(row, plain, 'cold-idle', 'p99Ms'),
  ]),
  ...(['lock-64', 'lock-64-commit'] as const).flatMap((row) => [
    overContender(row, 'inturn-locks', 'best peer'),
    overContender(row, 'inturn-locks', 'best peer', 'p99Ms'),
  ]),
  overContender('lock-1', 'inturn-locks', 'best peer'),
]
