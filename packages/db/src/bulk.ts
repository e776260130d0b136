import { isSQLWrapper, type SQL, sql } from 'drizzle-orm'
import { getTableConfig, type PgColumn, type PgTable } from 'drizzle-orm/pg-core'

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

interface Executor {
  execute(query: SQL): PromiseLike<Record<string, unknown>[]>
}

/** Fewer do not repay the round trip that asks for the columns' types. */
const minBulkRows = 8

/** Nothing if the rows are few, or if this could store anything other than drizzle would. */
export async function bulkOf(
  tx: Executor,
  table: PgTable,
  columns: BulkColumn[],
  rows: AppRow[],
): Promise<Bulk | undefined> {
  if (rows.length < minBulkRows || columns.length === 0) return undefined
  const isPlain = ({ field, column }: BulkColumn): boolean =>
    column.columnType !== 'PgCustomColumn' && !rows.some((row) => isSQLWrapper(row[field]))
  if (!columns.every(isPlain)) return undefined

  const described = await describeColumns(tx, table)
  const [arrays, aliases, values] = [[] as SQL[], [] as SQL[], new Map<string, SQL>()]
  for (const { field, name, column } of columns) {
    const actual = described.get(name)
    // Only where there is no default does a value that is left out mean null.
    if (!actual || (actual.hasDefault && !rows.every((row) => field in row))) return undefined
    const given = rows.map((row) =>
      row[field] == null ? null : column.mapToDriverValue(row[field]),
    )
    if (given.some((value) => value !== null && typeof value === 'object')) return undefined
    const alias = sql.raw(`inturn_${aliases.length}`)
    arrays.push(sql`${arrayLiteral(given)}::text[]`)
    aliases.push(alias)
    values.set(field, sql`${alias}::${sql.raw(actual.type)}`)
  }
  return {
    source: sql`unnest${arrays} inturn_given${aliases}`,
    valueFor: (field) => values.get(field) as SQL,
  }
}

type Described = { name: string; type: string; hasDefault: boolean }

// From the catalog, and each time: drizzle's types may differ, and a migration may come at any moment.
async function describeColumns(tx: Executor, table: PgTable): Promise<Map<string, Described>> {
  const { schema, name } = getTableConfig(table)
  // A cast to a type with a length would cut a value short, where the column itself refuses it.
  // Domains carry such lengths, and a view's defaults are its table's, so neither is described.
  const columns = await tx.execute(sql`
    select attname as name, format_type(atttypid, -1) as type,
      atthasdef or attidentity <> '' as "hasDefault"
    from pg_attribute join pg_class on pg_class.oid = attrelid join pg_type on pg_type.oid = atttypid
    where attrelid = concat_ws('.', quote_ident(${schema ?? null}), quote_ident(${name}))::regclass
      and relkind in ('r', 'p') and typtype <> 'd'`)
  return new Map((columns as Described[]).map((column) => [column.name, column]))
}

export function arrayLiteral(values: readonly unknown[]): string {
  const quoted = values.map((value) =>
    value === null ? 'null' : `"${String(value).replace(/["\\]/g, '\\$&')}"`,
  )
  return `{${quoted.join()}}`
}
