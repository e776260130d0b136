// Draws each `[data-chart]` element with uPlot, and draws it again when its data, its width or the
// colour scheme changes.

import uPlot from 'uplot'
import { type ChartData, formatValue } from '../chart-data.ts'

const heightPx = 180

const linearScale: uPlot.Scale = { range: (_plot, _min, max) => [0, max > 0 ? max * 1.1 : 1] }
const logScale: uPlot.Scale = {
  distr: 3,
  range: (_plot, min, max) => [
    10 ** (Math.ceil(Math.log10(min || 2)) - 1),
    10 ** (Math.floor(Math.log10(max || 2)) + 1),
  ],
}
/** Only the powers of ten get a line and a label. */
const logAxis: uPlot.Axis = {
  splits(_plot, _axis, min, max) {
    const [low, high] = [min, max].map((end) => Math.round(Math.log10(end))) as [number, number]
    return Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index))
  },
  filter: (_plot, splits) => splits,
}

interface Drawn {
  plot: uPlot
  data: ChartData
  /** Everything about the chart but its points. A change here needs a new plot. */
  shape: string
}

const drawn = new Map<HTMLElement, Drawn>()
const darkScheme = matchMedia('(prefers-color-scheme: dark)')
darkScheme.addEventListener('change', drawCharts)

const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const size = { width: target.clientWidth, height: heightPx }
    drawn.get(target as HTMLElement)?.plot.setSize(size)
  }
})

export function drawCharts(): void {
  for (const box of drawn.keys()) if (!box.isConnected) erase(box)
  for (const box of document.querySelectorAll<HTMLElement>('[data-chart] > .plot')) {
    const data: ChartData = JSON.parse(box.parentElement?.dataset.chart ?? '')
    const names = data.series.map(({ label, color }) => [label, color])
    const shape = JSON.stringify([names, data.unit, data.stacked, darkScheme.matches])
    const known = drawn.get(box)
    if (known?.shape === shape) {
      known.data = data
      known.plot.setData(pointsOf(data))
    } else {
      erase(box)
      drawn.set(box, { plot: new uPlot(optionsOf(data, box), pointsOf(data), box), data, shape })
      resizes.observe(box)
    }
  }
}

function erase(box: HTMLElement): void {
  drawn.get(box)?.plot.destroy()
  drawn.delete(box)
  resizes.unobserve(box)
}

function pointsOf({ times, series, stacked }: ChartData): uPlot.AlignedData {
  const totals = times.map(() => 0)
  const stack = (value: number | null, index: number): number | null => {
    if (value === null) return null
    totals[index] = (totals[index] ?? 0) + value
    return totals[index]
  }
  return [[...times], ...series.map(({ values }) => (stacked ? values.map(stack) : [...values]))]
}

function optionsOf(data: ChartData, box: HTMLElement): uPlot.Options {
  const { unit, stacked, logarithmic, series } = data
  const styles = getComputedStyle(box)
  const colorOf = (name: string): string => styles.getPropertyValue(`--${name}`).trim()
  const axis: uPlot.Axis = {
    stroke: colorOf('faint'),
    font: '11px system-ui, sans-serif',
    grid: { stroke: colorOf('line'), width: 1 },
    ticks: { show: false },
  }
  /** The legend shows the values under the pointer, or else the latest, and never their stacked sums. */
  const legendValue = (seriesIndex: number, index: number | null): string => {
    const values = (drawn.get(box)?.data ?? data).series[seriesIndex]?.values ?? []
    return formatValue(index === null ? values.findLast((it) => it !== null) : values[index], unit)
  }
  return {
    width: box.clientWidth,
    height: heightPx,
    ms: 1,
    padding: [12, 12, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    legend: { markers: { width: 0, fill: (_, index) => colorOf(series[index - 1]?.color ?? '') } },
    scales: { y: logarithmic ? logScale : linearScale },
    axes: [
      { ...axis, size: 28, space: 70, grid: { show: false }, values: (_, at) => at.map(clockOf) },
      {
        ...axis,
        ...(logarithmic && logAxis),
        size: 58,
        values: (_, ticks) => ticks.map((tick) => formatValue(tick, unit)),
      },
    ],
    bands: stacked ? series.slice(1).map((_, index) => ({ series: [index + 2, index + 1] })) : [],
    series: [
      { label: 'At', value: (_, time) => (time === null ? 'latest' : clockOf(time)) },
      ...series.map(
        ({ label, color }, seriesIndex): uPlot.Series => ({
          label,
          stroke: colorOf(color),
          // Where a stacked series is zero, its line would hide the line of the one below it.
          width: stacked ? 0 : 1.5,
          fill: `${colorOf(color)}${stacked ? 'b0' : '14'}`,
          points: { show: false, filter: stacked ? null : isolatedPoints },
          ...(stacked && { paths: uPlot.paths.stepped?.({ align: -1 }) }),
          value: (_plot, _value, _series, index) => legendValue(seriesIndex, index),
        }),
      ),
    ],
  }
}

/** Returns the points that have a gap on both sides, which a line alone would not show. */
function isolatedPoints(plot: uPlot, seriesIndex: number): number[] {
  const values = Array.from(plot.data[seriesIndex] ?? [], (value) => value ?? null)
  const isGap = (index: number): boolean => (values[index] ?? null) === null
  return [...values.keys()].filter((at) => !isGap(at) && isGap(at - 1) && isGap(at + 1))
}

function clockOf(time: number): string {
  return new Date(time).toLocaleTimeString([], { timeStyle: 'short', hourCycle: 'h23' })
}
