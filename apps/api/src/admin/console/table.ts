import { type Content, type Html, html } from './html.ts'
import { emptyNote, idOf } from './parts.ts'

export interface Column<Row> {
  heading: string
  cell(row: Row): Content
  /**
   * A `number` is aligned right, and a `short` cell does not wrap. On a phone, both show their
   * heading. The heading of `actions` is read only by screen readers.
   */
  kind?: 'number' | 'short' | 'actions'
}

export interface Table<Row> {
  /** The table's name for screen readers. It must be unique on its page. */
  label: string
  columns: readonly Column<Row>[]
  rows: readonly Row[]
  /** Identifies a row, so that a live update never turns one row into another. */
  id(row: Row): string
  empty: Content
}

/** Renders a table. On a phone, each row becomes a card under its first cell. */
export function table<Row>({ label, columns, rows, id, empty }: Table<Row>): Html {
  const headings = columns.map(
    ({ heading, kind }) => html`<th scope="col" class="${kind}"><span>${heading}</span></th>`,
  )
  const cellsOf = (row: Row): Html[] =>
    columns.map(
      ({ heading, kind, cell }) =>
        html`<td class="${kind}" data-label="${heading}">${cell(row)}</td>`,
    )
  const content =
    rows.length === 0
      ? emptyNote(empty)
      : html`<table aria-label="${label}">
          <thead><tr>${headings}</tr></thead>
          <tbody>${rows.map((row) => html`<tr id="${idOf(label, id(row))}">${cellsOf(row)}</tr>`)}</tbody>
        </table>`
  return html`<div class="table" id="${idOf(label)}">${content}</div>`
}
