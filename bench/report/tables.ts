import { costNames } from '../profile.ts'
import { rows } from '../rows.ts'
import { lockingNames, watchingNames } from '../trial.ts'
import { figure } from './figure.ts'
import type { Spread } from './statistics.ts'
import type { Comparison, Report, Result } from './summary.ts'

const latencyNote =
  '≥ marks latencies taken while the line was still filling. In a long run their mean is the number of clients over the rate.'

const lockNote =
  'Sent and Executed are Redis commands per grant: those from clients, and all, inside scripts too. A wait that outlasts the load counts until then, and ≥ marks latencies that this may have lowered.'

const watcherNote =
  'Events/s is what each watcher received. A delay runs from when a job was due to be submitted until a watcher had its event; Job p50 is the time until the submitter had its outcome. A gap fails the run.'

/** Markdown, padded so that it reads in a terminal too. */
export function writeTables({ environment, results, comparisons }: Report): string {
  const jobs = results.filter(({ locking, watching }) => !locking && !watching)
  const locks = results.filter(({ locking }) => locking)
  const watchers = results.filter(({ watching }) => watching)
  const sections = [
    table(['Setting', 'Value'], Object.entries(environment)),
    table(
      ['Row', 'Contender', 'Jobs/s', 'Range', 'p50 ms', 'p99 ms', 'Connections', 'Worker MB'],
      jobs.map(resultLine),
    ),
    jobs.some(({ isLatencyLow }) => isLatencyLow) ? latencyNote : '',
    table(
      [
        'Row',
        'Lock',
        'Grants/s',
        'Range',
        'p50 wait ms',
        'p99 wait ms',
        'Longest',
        'Sent',
        'Executed',
      ],
      locks.map(resultLine),
    ),
    locks.length > 0 ? lockNote : '',
    table(
      [
        'Row',
        'Contender',
        'Events/s',
        'Range',
        'p50 delay ms',
        'p99 delay ms',
        'Longest',
        'Job p50 ms',
        'API MB',
      ],
      watchers.map(resultLine),
    ),
    watchers.length > 0 ? watcherNote : '',
    table(
      ['Row', 'Contender', 'Figure', 'Median', 'Range', 'Target', 'Verdict'],
      comparisons.map(comparisonLine),
    ),
    table(
      ['Per job', 'Contender', ...costNames],
      results.flatMap(({ row, contender, perJob }) =>
        perJob ? [[row, contender, ...costNames.map((name) => figure(perJob[name]))]] : [],
      ),
    ),
  ]
  return `${sections.filter((section) => section !== '').join('\n\n')}\n`
}

function resultLine(result: Result): string[] {
  const latency = ({ median }: Spread) => `${result.isLatencyLow ? '≥ ' : ''}${figure(median)}`
  return [
    rows[result.row].title,
    result.contender,
    figure(result.rate.median),
    range(result.rate),
    latency(result.p50Ms),
    latency(result.p99Ms),
    ...lastFigures(result).map(figure),
  ]
}

function lastFigures({ locking, watching, connections, workerMb }: Result): number[] {
  if (locking) return lockingNames.map((name) => locking[name])
  if (watching) return watchingNames.map((name) => watching[name])
  return [connections.max, workerMb.max]
}

function comparisonLine(comparison: Comparison): string[] {
  const { target, over, median, verdict } = comparison
  const rival = over && (over.row === target.row ? over.contender : over.row)
  const best = target.over?.contender === 'best peer' ? ' (best peer)' : ''
  const { atLeast, atMost } = target
  return [
    rows[target.row].title,
    target.contender,
    rival ? `${target.metric} over ${rival}${best}` : target.metric,
    figure(median),
    range(comparison),
    (atLeast && `≥ ${atLeast}`) || (atMost && `≤ ${atMost}`) || '',
    verdict === 'reported' ? '' : verdict,
  ]
}

const range = ({ min, max }: Spread): string => `${figure(min)} to ${figure(max)}`

function table(head: string[], body: string[][]): string {
  if (body.length === 0) return ''
  // One long cell, such as the list of packages, must not widen every line.
  const widths = head.map((_, column) =>
    Math.min(50, Math.max(...[head, ...body].map((cells) => cells[column]?.length ?? 0))),
  )
  return [head, widths.map((width) => '-'.repeat(width)), ...body]
    .map((cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(' | ')} |`)
    .join('\n')
}
