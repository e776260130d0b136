import { catalog } from '../contenders/catalog.ts'
import { costNames } from '../profile.ts'
import { rows } from '../rows.ts'
import { lockingNames, watchingNames } from '../trial.ts'
import { figure } from './figure.ts'
import type { Spread } from './statistics.ts'
import type { Comparison, Report, Result } from './summary.ts'

const latencyNote =
  'A latency is left out where the loop did not settle in time, or where nobody waits for outcomes. In a long run, the mean latency is the number of clients over the rate.'

const lockNote =
  'Sent and Executed are Redis commands per grant: those from clients, and all, inside scripts too. A wait that outlasts the load counts until then, and ≥ marks latencies that this may have lowered.'

const watcherNote =
  'Events/s is what each watcher received. A delay runs from when a job was due to be submitted until a watcher had its event; Job p50 is the time until the submitter had its outcome. A gap fails the run.'

const idlingNote =
  'These are Redis commands a second. Some providers bill only those that are sent, and others also those that scripts run.'

const ratioNote =
  "Each ratio is the median of the rounds' ratios. It is a tie if their range includes 1. The best peer or queue is the best of those that ran. ≈ marks a ratio that has a figure marked ≥ on either side."

/** Markdown, padded so that it reads in a terminal too. */
export function writeTables({ environment, results, comparisons }: Report): string {
  const jobs = results.filter(({ locking, watching, idling }) => !locking && !watching && !idling)
  const locks = results.filter(({ locking }) => locking)
  const watchers = results.filter(({ watching }) => watching)
  const idlers = results.flatMap(idlingLine)
  const sections = [
    table(['Setting', 'Value'], Object.entries(environment)),
    table(
      ['Row', 'Contender', 'Jobs/s', 'Range', 'p50 ms', 'p99 ms', 'Connections', 'Worker MB'],
      jobs.map(resultLine),
    ),
    jobs.some(({ p99Ms }) => Number.isNaN(p99Ms.median)) ? latencyNote : '',
    table(['Row', 'Contender', 'Updates lost, %'], jobs.flatMap(lostLine)),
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
    table(['Row', 'Contender', 'Sent', 'Run by scripts', 'Both'], idlers),
    idlers.length > 0 ? idlingNote : '',
    table(["Contender's worker or API", 'Peak MB over all rows'], memoryLines(results)),
    table(['Row', 'Contender', 'Ratio', 'Median', 'Range', 'Tie'], comparisons.map(comparisonLine)),
    comparisons.length > 0 ? ratioNote : '',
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

function lostLine({ row, contender, lostShare }: Result): string[][] {
  return lostShare === undefined ? [] : [[rows[row].title, contender, figure(100 * lostShare)]]
}

function idlingLine({ row, contender, idling }: Result): string[][] {
  if (!idling) return []
  const { sentPerSecond: sent, scriptedPerSecond: scripted } = idling
  return [[rows[row].title, contender, ...[sent, scripted, sent + scripted].map(figure)]]
}

/** A process serves all of its contender's rows and seldom gives memory back, so it has one peak. */
function memoryLines(results: Result[]): string[][] {
  const peaks = new Map<string, number>()
  for (const { contender, workerMb } of results) {
    if (catalog[contender].kind !== 'inturn' || Number.isNaN(workerMb.max)) continue
    peaks.set(contender, Math.max(peaks.get(contender) ?? 0, workerMb.max))
  }
  return [...peaks].map(([contender, peakMb]) => [contender, figure(peakMb)])
}

function comparisonLine(comparison: Comparison): string[] {
  const { ratio, over, median, isTie, isInexact } = comparison
  const baseline = over.row === ratio.row ? over.contender : over.row
  const best = ratio.over.contender?.startsWith('best ') ? ` (${ratio.over.contender})` : ''
  return [
    rows[ratio.row].title,
    ratio.contender,
    `${ratio.metric} over ${baseline}${best}`,
    `${isInexact ? '≈ ' : ''}${figure(median)}`,
    range(comparison),
    isTie ? 'tie' : '',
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
