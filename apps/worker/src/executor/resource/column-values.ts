import type { ColumnRules } from '@inturn/db'
import { isSQLWrapper } from 'drizzle-orm'
import type { PgColumn } from 'drizzle-orm/pg-core'

// Predicts how a value changes when it is saved in a column and loaded again, as far as that can be
// known without asking Postgres.

const jsonTypes: Record<string, string> = { PgJson: 'json', PgJsonb: 'jsonb' }
const integerBits: Record<string, number> = { smallint: 16, integer: 32, bigint: 64 }

/**
 * Returns the value as it would be read back. A JSON column loses types such as Date, and jsonb
 * also sorts object keys. Values of other columns are returned unchanged.
 */
export function asReadBack(column: PgColumn, value: unknown): unknown {
  const type = jsonTypes[column.columnType]
  if (!type || value === null || isSQLWrapper(value)) return value
  const parsed = JSON.parse(JSON.stringify(value), type === 'jsonb' ? sortKeys : undefined)
  return parsed === null ? null : column.mapFromDriverValue(parsed)
}

function sortKeys(_: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value
  const entries = Object.entries(value).sort(
    ([a], [b]) =>
      Buffer.byteLength(a) - Buffer.byteLength(b) || Buffer.compare(Buffer.from(a), Buffer.from(b)),
  )
  return Object.fromEntries(entries)
}

/**
 * Whether the column is certain to accept this value, and to return it as `asReadBack` predicts.
 */
export function survivesSaving(column: PgColumn, rules: ColumnRules, value: unknown): boolean {
  const { type, baseType, isNullable, isDomain } = rules
  if (isDomain || column.columnType === 'PgCustomColumn') return false
  if (value === null) return isNullable
  if (column.dataType === 'json') {
    // jsonb refuses these two escapes: NUL, and half of a surrogate pair.
    return (
      type === jsonTypes[column.columnType] && !/\\u(0000|d[89a-f])/.test(JSON.stringify(value))
    )
  }
  if (column.dataType === 'date') {
    const year = value instanceof Date ? value.getUTCFullYear() : Number.NaN
    const keepsMilliseconds = /^timestamp(\([3-6]\))? with/.test(type)
    const hasSameZone =
      column.getSQLType().includes('with time zone') === type.includes('with time')
    return (
      column.columnType === 'PgTimestamp' &&
      keepsMilliseconds &&
      hasSameZone &&
      year > 1970 &&
      year < 9999
    )
  }
  if (column.dataType !== typeof value) return false

  const bits = integerBits[type]
  if (bits && /Int|Serial/.test(column.columnType)) {
    const isWhole =
      typeof value === 'bigint' || (Number.isSafeInteger(value) && !Object.is(value, -0))
    return isWhole && (value as number) >= -(2 ** (bits - 1)) && (value as number) < 2 ** (bits - 1)
  }
  if (typeof value === 'string' && (baseType === 'text' || baseType === 'character varying')) {
    const maxLength = Number(/\d+/.exec(type)?.[0] ?? Number.POSITIVE_INFINITY)
    return value.length <= maxLength && isStorable(value)
  }
  return typeof value === 'boolean' && type === 'boolean'
}

/** Returns the text that the driver would send for a value, or undefined if that is not known. */
export function asParameter(
  column: PgColumn,
  rules: ColumnRules,
  value: unknown,
): string | null | undefined {
  if (value === null) return rules.isNullable ? null : undefined
  if (column.columnType === 'PgCustomColumn' || column.dataType === 'json') return undefined
  try {
    const sent = column.mapToDriverValue(value)
    return typeof sent !== 'object' && isStorable(String(sent)) ? String(sent) : undefined
  } catch {
    // Saving the value will throw too, and the error will then go to the job that set it.
    return undefined
  }
}

function isStorable(text: string): boolean {
  return text.isWellFormed() && !text.includes('\0')
}
