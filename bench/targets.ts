import type { ContenderName } from './contenders/catalog.ts'
import type { RowName } from './rows.ts'
import type { Metric } from './trial.ts'

export interface Target {
  row: RowName
  contender: ContenderName
  metric: Metric
  /**
   * What it is divided by: the same row and contender, but for what is named here. The best peer
   * is the best in this metric.
   */
  over?: { row?: RowName; contender?: ContenderName | 'best peer' }
  /** With neither bound, the figure is only reported. */
  atLeast?: number
  atMost?: number
}

const plain = 'inturn-plain'
const group = 'inturn-group'
const resource = 'inturn-resource'
const both = [plain, resource] as const

function rate(
  row: RowName,
  contender: ContenderName,
  rival: ContenderName | 'best peer',
  atLeast?: number,
): Target {
  return { row, contender, metric: 'rate', over: { contender: rival }, atLeast }
}

export const targets: Target[] = [
  rate('one-key', plain, 'best peer', 2.5),
  rate('one-key', group, 'best peer'),
  rate('one-key', resource, 'best peer', 20),
  rate('one-key', resource, 'bare-update', 3),
  rate('merchant', resource, 'for-update', 10),
  rate('many-keys', plain, 'bullmq-mutex', 0.6),
  rate('many-keys', group, 'bullmq-mutex', 0.9),
  rate('many-keys', resource, 'best peer', 4),
  ...both.map(
    (contender): Target => ({
      row: 'idle',
      contender,
      metric: 'p50Ms',
      over: { contender: 'bullmq-mutex' },
      atMost: 1.5,
    }),
  ),
  rate('http', 'inturn-http', 'bullmq-http', 1),
  ...(['pending', 'retained'] as const).flatMap((row) =>
    both.flatMap((contender): Target[] => [
      { row, contender, metric: 'rate', over: { row: 'many-keys' }, atLeast: 0.8 },
      { row, contender, metric: 'workerMb', atMost: 250 },
    ]),
  ),
  ...(['cold-hot', 'cold-slow', 'cold-locked'] as const).map(
    (row): Target => ({
      row,
      contender: plain,
      metric: 'p50Ms',
      over: { row: 'cold-idle' },
      atMost: 5,
    }),
  ),
  ...(['lock-64', 'lock-64-commit'] as const).flatMap((row): Target[] => [
    {
      row,
      contender: 'inturn-locks',
      metric: 'p99Ms',
      over: { contender: 'best peer' },
      atMost: 0.2,
    },
    rate(row, 'inturn-locks', 'best peer', 0.8),
  ]),
  rate('lock-1', 'inturn-locks', 'best peer', 0.75),
  ...(['one-key-256', 'one-key-16', 'one-key-1ms'] as const).flatMap((row) => [
    ...both.map((contender) => rate(row, contender, 'best peer')),
    rate(row, resource, 'bare-update'),
  ]),
  ...both.map((contender) => rate('flash-sale', contender, 'best peer')),
  ...(['workers-2', 'workers-4'] as const).map(
    (row): Target => ({ row, contender: plain, metric: 'rate', over: { row: 'workers-1' } }),
  ),
]
