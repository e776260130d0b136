import {
  eq,
  getTableColumns,
  is,
  isSQLWrapper,
  SQL,
  sql,
  type TablesRelationalConfig,
} from 'drizzle-orm'
import type { CasingCache } from 'drizzle-orm/casing'
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core'
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js'
import { arrayLiteral } from '../connection/statements.ts'
import type { TableRules } from './table-rules.ts'

export type AppRow = Record<string, unknown>

type Tx = PostgresJsTransaction<Record<string, never>, TablesRelationalConfig>

/** Postgres allows 65 535 parameters in one statement, and this stays well below that. */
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
    // FOR UPDATE would also conflict with a transaction that inserts a row that refers to these.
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

  /**
   * Updates rows. Each patch has an id and the fields to set. Other fields are not written, so they
   * lose no digits.
   */
  async update(tx: Tx, idField: string, patches: AppRow[], rules?: TableRules): Promise<void> {
    const byFields = new Map<string, AppRow[]>()
    for (const row of this.#withUpdateValues(patches)) {
      const fields = Object.keys(row).join()
      const group = byFields.get(fields) ?? []
      group.push(row)
      byFields.set(fields, group)
    }
    await Promise.all(
      Array.from(byFields.values(), (rows) => this.#updateGroup(tx, idField, rows, rules)),
    )
  }

  /** Inserts rows in order. They must have passed through `withDefaults`. */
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

  /**
   * Inserts the rows whose ids are still free, and waits for a transaction that is inserting one of
   * them. The rows must have passed through `withDefaults`.
   */
  async insertMissing(tx: Tx, idField: string, rows: AppRow[]): Promise<void> {
    await tx
      .insert(this.#table)
      .values(rows)
      .onConflictDoNothing({ target: this.columnOf(idField) })
  }

  async #updateGroup(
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

  /**
   * Fills in the defaults that drizzle computes in JavaScript. A column that is left out gets the
   * database's default.
   */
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
  // The ids are sent as one literal, which Postgres reads as an array of the column's type.
  return sql`${column} = any(${arrayLiteral(ids)})`
}

/**
 * Holds rows as one array of text per column, so that one prepared statement serves any number of
 * rows.
 */
interface Bulk {
  source: SQL
  valueFor(field: string): SQL
}

interface BulkColumn {
  field: string
  /** The column's name in the database. */
  name: string
  column: PgColumn
}

/** For fewer rows than this, drizzle's own statements are just as quick. */
const minBulkRows = 8

/**
 * Returns undefined if the rows are few, or if a bulk write could store other values than drizzle
 * would.
 */
function bulkOf(
  rules: TableRules | undefined,
  columns: BulkColumn[],
  rows: AppRow[],
): Bulk | undefined {
  // A view's defaults are those of its table, which the view's columns do not show.
  if (!rules?.isTable || rows.length < minBulkRows || columns.length === 0) return undefined
  const isPlain = ({ field, column }: BulkColumn): boolean =>
    column.columnType !== 'PgCustomColumn' && !rows.some((row) => isSQLWrapper(row[field]))
  if (!columns.every(isPlain)) return undefined

  const [arrays, aliases, values] = [[] as SQL[], [] as SQL[], new Map<string, SQL>()]
  for (const { field, name, column } of columns) {
    const actual = rules.columns.find((it) => it.name === name)
    // A cast to a type with a length would cut a value short, where the column itself refuses it.
    // So the cast is to the base type, which a domain does not have.
    if (!actual || actual.isDomain) return undefined
    // A value that is left out means null only if the column has no default.
    if (actual.hasDefault && !rows.every((row) => field in row)) return undefined
    const given = rows.map((row) =>
      row[field] == null ? null : column.mapToDriverValue(row[field]),
    )
    if (given.some((value) => value !== null && typeof value === 'object')) return undefined
    const alias = sql.raw(`inturn_${aliases.length}`)
    arrays.push(sql`${arrayLiteral(given)}::text[]`)
    aliases.push(alias)
    values.set(field, sql`${alias}::${sql.raw(actual.baseType)}`)
  }
  return {
    source: sql`unnest${arrays} inturn_given${aliases}`,
    valueFor: (field) => values.get(field) as SQL,
  }
}
