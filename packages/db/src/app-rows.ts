import { eq, getTableColumns, is, SQL, sql, type TablesRelationalConfig } from 'drizzle-orm'
import type { CasingCache } from 'drizzle-orm/casing'
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core'
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js'
import { type AppRow, arrayLiteral, type Bulk, bulkOf } from './bulk.ts'
import type { TableRules } from './table-rules.ts'

export type { AppRow }

type Tx = PostgresJsTransaction<Record<string, never>, TablesRelationalConfig>

/** Of Postgres's 65 535 for one statement. */
const maxParameters = 30_000

/**
 * Reads and writes rows of one of the app's tables. If the table's rules are given, many rows of
 * plain values are written in bulk. All others are written by drizzle's own statements.
 */
export class AppRows {
  readonly #table: PgTable
  readonly #columns: Record<string, PgColumn>
  readonly #casing: CasingCache

  constructor(table: PgTable, casing: CasingCache) {
    this.#table = table
    this.#columns = getTableColumns(table)
    this.#casing = casing
  }

  async lock(tx: Tx, idField: string, ids: string[], skipLocked: boolean): Promise<AppRow[]> {
    const column = this.columnOf(idField)
    // Not FOR UPDATE, which would also clash with whoever inserts a row that refers to these.
    return await tx
      .select()
      .from(this.#table)
      .where(anyOf(column, ids))
      .orderBy(column)
      .for('no key update', skipLocked ? { skipLocked } : {})
  }

  async existingIds(tx: Tx, idField: string, ids: string[]): Promise<string[]> {
    const column = this.columnOf(idField)
    const rows = await tx
      .select({ id: sql<string>`${column}::text` })
      .from(this.#table)
      .where(anyOf(column, ids))
    return rows.map(({ id }) => id)
  }

  /** Each row has its id and the fields to set. The others are not written, so they lose no digits. */
  async update(tx: Tx, idField: string, patches: AppRow[], rules?: TableRules): Promise<void> {
    const byFields = new Map<string, AppRow[]>()
    for (const row of this.#withUpdateValues(patches)) {
      const fields = Object.keys(row).join()
      const alike = byFields.get(fields) ?? []
      alike.push(row)
      byFields.set(fields, alike)
    }
    await Promise.all(
      Array.from(byFields.values(), (rows) => this.#updateAlike(tx, idField, rows, rules)),
    )
  }

  /** Inserts rows that `withDefaults` has given, in order. */
  async insert(tx: Tx, rows: AppRow[], rules?: TableRules): Promise<void> {
    const fields = Object.keys(this.#columns).filter((field) => rows.some((row) => field in row))
    const bulk = this.#bulkOf(rules, fields, rows)
    if (bulk) {
      const names = fields.map((field) => sql.identifier(this.nameOf(field)))
      const values = fields.map(bulk.valueFor)
      await tx.execute(sql`insert into ${this.#table} ${names}
        select ${sql.join(values, sql`, `)} from ${bulk.source}`)
      return
    }
    const rowsAtOnce = Math.ceil(maxParameters / (fields.length + 1))
    for (let start = 0; start < rows.length; start += rowsAtOnce) {
      await tx.insert(this.#table).values(rows.slice(start, start + rowsAtOnce))
    }
  }

  async #updateAlike(
    tx: Tx,
    idField: string,
    rows: AppRow[],
    rules?: TableRules,
  ): Promise<unknown> {
    const id = this.columnOf(idField)
    const fields = Object.keys(rows[0] as AppRow).filter((field) => field !== idField)
    const bulk = this.#bulkOf(rules, [idField, ...fields], rows)
    if (!bulk) {
      return await Promise.all(
        rows.map(({ [idField]: rowId, ...values }) =>
          tx.update(this.#table).set(values).where(eq(id, rowId)),
        ),
      )
    }
    const ids = rows.map((row) => String(row[idField]))
    return await tx
      .update(this.#table)
      .set(Object.fromEntries(fields.map((field) => [field, bulk.valueFor(field)])))
      .from(bulk.source)
      .where(sql`${anyOf(id, ids)} and ${id} = ${bulk.valueFor(idField)}`)
  }

  #bulkOf(rules: TableRules | undefined, fields: string[], rows: AppRow[]): Bulk | undefined {
    const columns = fields.map((field) => ({
      field,
      name: this.nameOf(field),
      column: this.columnOf(field),
    }))
    return bulkOf(rules, columns, rows)
  }

  /** The defaults that drizzle works out in JavaScript. A column left out gets the database's. */
  withDefaults(row: AppRow): AppRow {
    const filled: AppRow = {}
    for (const [field, column] of Object.entries(this.#columns)) {
      const make =
        column.defaultFn ?? (column.default === undefined ? column.onUpdateFn : undefined)
      const value = row[field] === undefined ? make?.() : row[field]
      if (value !== undefined) filled[field] = value
    }
    return filled
  }

  /** drizzle calls `$onUpdate` once for a statement, which would give all its rows one random value. */
  #withUpdateValues(rows: AppRow[]): AppRow[] {
    for (const [field, { onUpdateFn }] of Object.entries(this.#columns)) {
      for (const row of onUpdateFn ? rows : []) {
        const value = field in row ? row[field] : onUpdateFn?.()
        if (!is(value, SQL)) row[field] = value
      }
    }
    return rows
  }

  columnOf(field: string): PgColumn {
    const column = this.#columns[field]
    if (!column) throw new TypeError(`The row was given "${field}", which is not a column.`)
    return column
  }

  /** Returns the name that a field's column has in the database. */
  nameOf(field: string): string {
    return this.#casing.getColumnCasing(this.columnOf(field))
  }
}

function anyOf(column: PgColumn, ids: string[]): SQL {
  // As one literal, which Postgres reads as an array of whatever type the column has.
  return sql`${column} = any(${arrayLiteral(ids)})`
}
