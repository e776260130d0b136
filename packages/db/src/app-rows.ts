import { getTableColumns, is, SQL, sql, type TablesRelationalConfig } from 'drizzle-orm'
import type { CasingCache } from 'drizzle-orm/casing'
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core'
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js'

export type AppRow = Record<string, unknown>

type Tx = PostgresJsTransaction<Record<string, never>, TablesRelationalConfig>

/**
 * Reads and writes many rows of one of the app's tables. Rows travel as one JSON parameter, so a
 * statement's text does not depend on how many there are, and is prepared once.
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
    const column = this.#column(idField)
    // Not FOR UPDATE, which would also clash with whoever inserts a row that refers to these.
    return await tx
      .select()
      .from(this.#table)
      .where(anyOf(column, ids))
      .orderBy(column)
      .for('no key update', skipLocked ? { skipLocked } : {})
  }

  async existingIds(tx: Tx, idField: string, ids: string[]): Promise<string[]> {
    const column = this.#column(idField)
    const rows = await tx
      .select({ id: sql<string>`${column}::text` })
      .from(this.#table)
      .where(anyOf(column, ids))
    return rows.map(({ id }) => id)
  }

  /** Each row has its id and the fields to set. The others are not written, so they lose no digits. */
  async update(tx: Tx, idField: string, rows: AppRow[]): Promise<void> {
    const byFields = new Map<string, AppRow[]>()
    for (const row of rows) {
      const fields = Object.keys(row).join()
      const alike = byFields.get(fields) ?? []
      alike.push(row)
      byFields.set(fields, alike)
    }
    const id = this.#column(idField)
    const given = (field: string): SQL => sql`given.${sql.identifier(this.#name(field))}`
    await Promise.all(
      Array.from(byFields.values(), (alike) => {
        const fields = Object.keys(alike[0] as AppRow).filter((field) => field !== idField)
        const ids = alike.map((row) => String(row[idField]))
        return tx
          .update(this.#table)
          .set(Object.fromEntries(fields.map((field) => [field, given(field)])))
          .from(sql`${this.#recordset(alike)} given`)
          .where(sql`${anyOf(id, ids)} and ${id} = ${given(idField)}`)
      }),
    )
  }

  /** In order. Neighbours that set the same columns share a statement. */
  async insert(tx: Tx, rows: AppRow[]): Promise<void> {
    const runs: { fields: string[]; rows: AppRow[] }[] = []
    for (const row of rows.map((row) => this.#withDefaults(row))) {
      const [fields, last] = [Object.keys(row), runs.at(-1)]
      if (last?.fields.join() === fields.join()) last.rows.push(row)
      else runs.push({ fields, rows: [row] })
    }
    for (const { fields, rows } of runs) {
      const isPlainData = rows.every((row) => !Object.values(row).some((value) => is(value, SQL)))
      if (fields.length > 0 && isPlainData) {
        const names = sql.join(
          fields.map((field) => sql.identifier(this.#name(field))),
          sql`, `,
        )
        await tx.execute(
          sql`insert into ${this.#table} (${names}) select ${names} from ${this.#recordset(rows)}`,
        )
      } else {
        await Promise.all(rows.map((row) => tx.insert(this.#table).values(row)))
      }
    }
  }

  /** The defaults that drizzle works out in JavaScript. A column left out gets the database's. */
  #withDefaults(row: AppRow): AppRow {
    const filled: AppRow = {}
    for (const [field, column] of Object.entries(this.#columns)) {
      const make =
        column.defaultFn ?? (column.default === undefined ? column.onUpdateFn : undefined)
      const value = row[field] === undefined ? make?.() : row[field]
      if (value !== undefined) filled[field] = value
    }
    return filled
  }

  // Postgres reads each value as its column's type, as it would a parameter.
  #recordset(rows: AppRow[]): SQL {
    const fields = Object.keys(rows[0] as AppRow).map((field) => {
      const column = this.#column(field)
      const isJson = /^jsonb?$/.test(column.getSQLType())
      return { field, column, isJson, label: JSON.stringify(this.#name(field)) }
    })
    const records = rows.map((row) => {
      const members = fields.map(({ field, column, isJson, label }) => {
        const value = row[field] == null ? null : column.mapToDriverValue(row[field])
        return `${label}:${isJson && typeof value === 'string' ? value : asJson(value)}`
      })
      return `{${members.join()}}`
    })
    // Not null::table, which would take a table named line or money for the built-in type.
    const rowType = sql`(select inturn_row from ${this.#table} inturn_row limit 0)`
    return sql`json_populate_recordset(${rowType}, ${`[${records.join()}]`}::text::json)`
  }

  #column(field: string): PgColumn {
    const column = this.#columns[field]
    if (!column) throw new TypeError(`The row was given "${field}", which is not a column.`)
    return column
  }

  #name(field: string): string {
    return this.#casing.getColumnCasing(this.#column(field))
  }
}

function anyOf(column: PgColumn, ids: string[]): SQL {
  // As one literal, which Postgres reads as an array of whatever type the column has.
  const literal = `{${ids.map((id) => `"${id.replace(/["\\]/g, '\\$&')}"`).join()}}`
  return sql`${column} = any(${literal})`
}

function asJson(value: unknown): string {
  if (value instanceof Uint8Array) return `"\\\\x${Buffer.from(value).toString('hex')}"`
  // As text, since JSON would make NaN null, and has no bigint.
  if (typeof value === 'number' || typeof value === 'bigint') return `"${value}"`
  return JSON.stringify(value) ?? 'null'
}
