// What the server and the browser both know about a chart. This file is also served to the browser,
// so it imports nothing.

export interface ChartData {
  /** Milliseconds since the epoch, in ascending order. */
  times: readonly number[]
  series: readonly Series[]
  unit: 'count' | 'perSecond' | 'perMinute' | 'ms'
  /** If true, the series are drawn as areas on top of each other, the first at the bottom. */
  stacked?: boolean
  /** If true, the scale is logarithmic, so that one spike does not flatten the rest. No value may be 0. */
  logarithmic?: boolean
}

export interface Series {
  label: string
  color: 'good' | 'warn' | 'bad' | 'info' | 'plain' | 'purple' | 'teal'
  /** One value for each time. Null leaves a gap. */
  values: readonly (number | null)[]
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 })
const suffixes = { count: '', perSecond: '/s', perMinute: '/min' }

export function formatValue(value: number | null | undefined, unit: ChartData['unit']): string {
  if (value === null || value === undefined) return '–'
  if (unit !== 'ms') return compact.format(value) + suffixes[unit]
  if (value < 1_000) return `${compact.format(value)} ms`
  if (value < 120_000) return `${compact.format(value / 1_000)} s`
  if (value < 7_200_000) return `${compact.format(value / 60_000)} min`
  return `${compact.format(value / 3_600_000)} h`
}
