// A `table` resource uses its table's primary key as its id. This file finds that column, and
// checks and normalizes ids for its type.

import { getTableColumns, getTableName } from 'drizzle-orm'
import { getTableConfig, type PgColumn, type PgTable } from 'drizzle-orm/pg-core'

interface PrimaryKey {
  field: string
  column: PgColumn
}

const primaryKeyByTable = new WeakMap<PgTable, PrimaryKey>()

/** Returns the single column of a table's primary key, and that column's field name in a row. */
export function primaryKeyOf(table: PgTable): PrimaryKey {
  const key = primaryKeyByTable.get(table) ?? findPrimaryKey(table)
  primaryKeyByTable.set(table, key)
  return key
}

function findPrimaryKey(table: PgTable): PrimaryKey {
  const declared = getTableConfig(table).primaryKeys.flatMap(({ columns }) => columns)
  const [first, ...more] = Object.entries(getTableColumns(table)).filter(
    ([, column]) => column.primary || declared.some(({ name }) => name === column.name),
  )
  if (!first || more.length > 0) {
    throw new TypeError(
      `The table ${getTableName(table)} has no primary key of one column. Give the resource load and save in place of table.`,
    )
  }
  const [field, column] = first
  // With other types, such as numeric or citext, ids that differ as text may refer to the same row.
  if (!idColumnTypes.test(column.columnType)) {
    throw new TypeError(
      `The primary key of ${getTableName(table)} is not text, varchar, uuid, an integer, an enum or a date in string mode. Give the resource load and save in place of table.`,
    )
  }
  return { field, column }
}

const idColumnTypes =
  /^Pg(Text|Varchar|UUID|DateString|Enum(Object)?Column|SmallInt|Integer|(Small)?Serial|Big(Int|Serial)(53|64))$/

const integerBits: Record<string, number> = {
  smallint: 16,
  smallserial: 16,
  integer: 32,
  serial: 32,
  bigint: 64,
  bigserial: 64,
}

/** Normalizes an id, so that two spellings of one row's id produce the same key. */
export function canonicalId(column: PgColumn, id: string): string {
  const type = column.getSQLType()
  if (type === 'uuid') {
    const digits = id.toLowerCase().replace(/[{}-]/g, '')
    if (!/^[\da-f]{32}$/.test(digits)) return id
    return digits.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
  }
  return type in integerBits && /^[+-]?\d{1,40}$/.test(id) ? String(BigInt(id)) : id
}

/**
 * Returns false for an id that the column's type cannot hold. No row has such an id, but Postgres
 * would answer a query for it with an error.
 */
export function fitsColumn(column: PgColumn, id: string): boolean {
  const type = column.getSQLType()
  if (type === 'uuid') return /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/.test(id)
  if (column.columnType.startsWith('PgEnum')) return column.enumValues?.includes(id) ?? false
  if (type === 'date')
    return /^(?!0000)\d{4}-/.test(id) && new Date(id).toJSON()?.slice(0, 10) === id
  // drizzle would round a larger number, which could then be another row's id.
  if (column.dataType === 'number' && !Number.isSafeInteger(Number(id))) return false
  const bits = integerBits[type]
  return (
    bits === undefined || (/^-?\d+$/.test(id) && BigInt.asIntN(bits, BigInt(id)) === BigInt(id))
  )
}
