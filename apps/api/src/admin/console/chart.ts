import type { ChartData } from './chart-data.ts'
import { formatValue } from './chart-data.ts'
import { type Html, html } from './html.ts'
import { idOf } from './parts.ts'

export interface Chart extends ChartData {
  /** The title must be unique on its page. */
  title: string
}

/**
 * Renders a chart's data, which the script draws. The table below the chart says the same in text,
 * for screen readers and for browsers without script.
 */
export function chart({ title, ...data }: Chart): Html {
  const rows = data.series.map(({ label, values }) => {
    const known = values.filter((value) => value !== null)
    const sum = known.reduce((total, value) => total + value, 0)
    const figures =
      known.length > 0 ? [known.at(-1), sum / known.length, Math.max(...known)] : [null, null, null]
    return html`<tr><th scope="row">${label}</th>${figures.map((figure) => html`<td>${formatValue(figure, data.unit)}</td>`)}</tr>`
  })
  return html`<figure class="chart" id="${idOf('chart', title)}" data-chart="${JSON.stringify(data)}">
    <figcaption>${title}</figcaption>
    <div class="plot" aria-hidden="true"></div>
    <details>
      <summary>Figures</summary>
      <table aria-label="${title}">
        <thead><tr><td></td><th scope="col">Latest</th><th scope="col">Mean</th><th scope="col">Highest</th></tr></thead>
        <tbody>${rows}</tbody>
      </table>
    </details>
  </figure>`
}

/** Lays charts out side by side, where there is room. */
export function charts(...all: Chart[]): Html {
  return html`<div class="charts">${all.map(chart)}</div>`
}
