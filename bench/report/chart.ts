import { catalog } from '../contenders/catalog.ts'
import { rows } from '../rows.ts'
import { figure } from './figure.ts'
import type { Report, Result } from './summary.ts'

const margin = 20
const panelWidth = 480
const labelWidth = 120
const longestBar = 280
const lineHeight = 20
const colours = { inturn: '#1f6feb', peer: '#8c959f', limit: '#d4a72c' }

/** A panel of bars for each row, each on its own linear scale from zero. */
export function drawChart({ environment, results }: Report): string {
  const panels = new Map<string, Result[]>()
  for (const result of results) {
    const row = rows[result.row]
    if (Number.isNaN(result[row.headline ?? 'rate'].median)) continue
    const title = row.panel ?? row.title
    panels.set(title, [...(panels.get(title) ?? []), result])
  }

  const bottoms: [number, number] = [margin, margin]
  const shapes = [...panels].map(([title, bars]) => {
    const column = bottoms[0] <= bottoms[1] ? 0 : 1
    const corner = `${margin + column * panelWidth} ${bottoms[column]}`
    bottoms[column] += (bars.length + 2) * lineHeight
    return `<g transform="translate(${corner})">\n${drawPanel(title, bars)}\n</g>`
  })
  const notes = [
    'Bars are medians, and whiskers span the rounds. Blue: inturn. Grey: peers. Yellow, for scale: the handler with no lock, and a bare UPDATE.',
    `${environment.Machine}. Node ${environment.Node}. ${environment.Method}.`,
  ]
  const notesTop = Math.max(...bottoms)
  const width = 2 * (margin + panelWidth)
  const height = notesTop + notes.length * lineHeight
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12">`,
    '<title>inturn beside the alternatives, in each row of the benchmark</title>',
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...shapes,
    ...notes.map((note, at) => text(margin, notesTop + at * lineHeight, note, 'fill="#57606a"')),
    '</svg>\n',
  ].join('\n')
}

function drawPanel(title: string, results: Result[]): string {
  const { headline: metric = 'rate', kind } = rows[(results[0] as Result).row]
  const counted = kind === 'locks' ? 'grants' : 'jobs'
  const unit = metric === 'rate' ? `${counted} a second` : 'p50 ms, lower is better'
  const scale = longestBar / Math.max(...results.map((result) => result[metric].max))
  const bars = results.flatMap((result, index) => {
    const { median, min, max } = result[metric]
    const y = (index + 1) * lineHeight
    const x = (value: number): number => labelWidth + Math.round(value * scale)
    const label = rows[result.row].panel ? result.row : result.contender
    const colour = colours[catalog[result.contender].kind]
    return [
      text(labelWidth - 8, y + 12, label, 'text-anchor="end"'),
      `<rect x="${labelWidth}" y="${y}" width="${Math.max(1, x(median) - labelWidth)}" height="15" fill="${colour}"/>`,
      `<path d="M${x(min)} ${y + 7.5}H${x(max)}" stroke="#24292f"/>`,
      text(x(max) + 6, y + 12, figure(median)),
    ]
  })
  return [text(0, 12, `${title} (${unit})`, 'font-weight="bold"'), ...bars].join('\n')
}

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')
  return `<text x="${x}" y="${y}" ${attributes}>${escaped}</text>`
}
