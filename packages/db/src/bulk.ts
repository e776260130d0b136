import { isSQLWrapper, type SQL, sql } from 'drizzle-orm'
import type { PgColumn } from 'drizzle-orm/pg-core'
import type { TableRules } from './table-rules.ts'

export type AppRow = Record<string, unknown>

/** Rows as one array of text per column, so that a statement is prepared once for any number. */
export interface Bulk {
  source: SQL
  valueFor(field: string): SQL
}

interface BulkColumn {
  field: string
  /** In the database. */
  name: string
  column: PgColumn
}

/** Drizzle's own statements are as quick for fewer. */
const minBulkRows = 8

/** Returns undefined if the rows are few, or if this could store anything other than drizzle would. */
export function bulkOf(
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
    // Only where there is no default does a value that is left out mean null.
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

export function arrayLiteral(values: readonly unknown[]): string {
  const quoted = values.map((value) =>
    value === null ? 'null' : `"${String(value).replace(/["\\]/g, '\\$&')}"`,
  )
  return `{${quoted.join()}}`
}
