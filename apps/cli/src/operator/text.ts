import { printable, printableLines } from '@inturn/common'
import Table from 'cli-table3'

/**
 * Formats JSON for a terminal. The added escapes are valid JSON, so it parses to the same value.
 */
export function printableJson(value: unknown): string {
  return printableLines(JSON.stringify(value, null, 2))
}

type Cell = string | number | null | undefined

const lineParts = ['top', 'bottom', 'left', 'right', 'mid']
const noBorders = Object.fromEntries(
  lineParts
    .flatMap((part) => [part, ...lineParts.map((other) => `${part}-${other}`)])
    .map((name) => [name, '']),
)

/** Formats a table with one line per row and no borders, so that `grep` and `awk` can read it. */
export function table(rows: Cell[][]): string {
  const laidOut = new Table({
    chars: { ...noBorders, middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0, compact: true },
  })
  for (const row of rows) laidOut.push(row.map((cell) => printable(String(cell ?? '-'))))
  const lines = laidOut.toString().split('\n')
  return lines.map((line) => line.trimEnd()).join('\n')
}

/** Formats labels and values as two columns, and leaves out missing values. */
export function facts(values: Record<string, Cell>): string {
  return table(Object.entries(values).filter(([, value]) => value !== null && value !== undefined))
}

export function paragraphs(...texts: (string | false | null | undefined)[]): string {
  return texts.filter(Boolean).join('\n\n')
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}

const units = [
  ['d', 86_400],
  ['h', 3_600],
  ['min', 60],
] as const

export function ageOf(time: string): string {
  const seconds = Math.max(0, Date.now() - Date.parse(time)) / 1_000
  const [unit, length] = units.find(([, length]) => seconds >= 2 * length) ?? ['s', 1]
  return `${Math.floor(seconds / length)}${unit}`
}

export function moreRemark(next: string | null): string | undefined {
  return next === null ? undefined : `For more, add --cursor=${next}`
}
