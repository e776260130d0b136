import type { PgColumn } from 'drizzle-orm/pg-core'
import type { App } from './app.ts'
import { definitionOf } from './mutation.ts'
import { canonicalId, primaryKeyOf } from './primary-key.ts'

const known = new WeakMap<App, Map<string, PgColumn>>()

/**
 * Spells a key as the resource of that name does. Otherwise a plain mutation that is given a UUID
 * in capitals would stand in another line than the resource's jobs on the same row.
 */
export function canonicalKey(app: App, key: string): string {
  const idStart = key.indexOf(':') + 1
  const column = idColumnsOf(app).get(key.slice(0, idStart))
  return column ? key.slice(0, idStart) + canonicalId(column, key.slice(idStart)) : key
}

/** By the prefix of their keys. */
function idColumnsOf(app: App): Map<string, PgColumn> {
  let columns = known.get(app)
  if (columns) return columns
  columns = new Map()
  for (const mutation of Object.values(app.mutations)) {
    const source = definitionOf(mutation).resource
    if (source && 'table' in source) {
      columns.set(`${source.name}:`, primaryKeyOf(source.table).column)
    }
  }
  known.set(app, columns)
  return columns
}
