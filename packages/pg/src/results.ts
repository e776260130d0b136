// Turns what the job's driver returns into what node-postgres would have returned.

import { serverError, type TextRows } from '@inturn/db'
import pg from 'pg'

export interface RowOptions {
  rowMode?: string | undefined
  types: pg.CustomTypesConfig
}

/** The methods by which node-postgres fills a result. Its types leave them out. */
interface ResultBuilder extends pg.QueryResult {
  addFields(fields: pg.FieldDef[]): void
  parseRow(values: (string | null)[]): pg.QueryResultRow
  addCommandComplete(message: { text: string }): void
}

const Result = pg.Result as unknown as new (
  rowMode?: string,
  types?: pg.CustomTypesConfig,
) => ResultBuilder

export function toResult(rows: TextRows, { rowMode, types }: RowOptions): pg.QueryResult {
  const result = new Result(rowMode, types)
  result.addFields(
    (rows.columns ?? []).map(({ name, table, number, type }) => ({
      name,
      tableID: table,
      columnID: number,
      dataTypeID: type,
      // The job's driver does not keep these two.
      dataTypeSize: -1,
      dataTypeModifier: -1,
      format: 'text',
    })),
  )
  for (const row of rows) {
    result.rows.push(result.parseRow(row.map((value) => value?.toString() ?? null)))
  }
  const oid = rows.command === 'INSERT' ? ' 0' : ''
  result.addCommandComplete({ text: `${rows.command}${oid} ${rows.count ?? ''}` })
  return result
}

/** Returns the result of a command that gives no rows, or of an empty text. */
export function emptyResult(command?: string): pg.QueryResult {
  return Object.assign(new Result(), command && { command })
}

/** The name of each field in node-postgres, and in postgres.js. */
const errorFields = Object.entries({
  severity: 'severity_local',
  code: 'code',
  detail: 'detail',
  hint: 'hint',
  position: 'position',
  internalPosition: 'internal_position',
  internalQuery: 'internal_query',
  where: 'where',
  schema: 'schema_name',
  table: 'table_name',
  column: 'column_name',
  dataType: 'data_type_name',
  constraint: 'constraint_name',
  file: 'file',
  line: 'line',
  routine: 'routine',
})

export function toDatabaseError(error: unknown): unknown {
  const cause = serverError(error)
  if (!cause || cause !== error) return error
  const fields = errorFields.map(([name, theirs]) => [name, Reflect.get(cause, theirs)])
  const converted = new pg.DatabaseError(cause.message, 0, 'error')
  Object.assign(converted, Object.fromEntries(fields))
  // The worker reads the cause to decide between a refusal, a free retry and a failure.
  return Object.defineProperty(converted, 'cause', { value: cause, configurable: true })
}
