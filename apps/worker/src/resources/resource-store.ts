import { CasingCache } from 'drizzle-orm/casing'
import type { PgTable } from 'drizzle-orm/pg-core'
import {
  type App,
  type Change,
  fitsColumn,
  type LoadingJob,
  primaryKeyOf,
  type ResourceSource,
  type Transaction,
} from '#core'
import { type AppRow, AppRows } from '#db'
import { isSameState } from './state-copy.ts'

export interface Loaded {
  states: Map<string, object>
  /** Ids whose rows exist, but are locked by someone else. */
  locked: Set<string>
}

export interface Insert {
  table: PgTable
  row: AppRow
}

/** Checked after each job, since the next one in its batch might cover the fault up. */
export function checkRow(table: PgTable, before: AppRow, after: AppRow): void {
  const { field } = primaryKeyOf(table)
  if (after[field] !== before[field]) throw new TypeError(`apply must not change ${field}.`)
  for (const name in before) {
    if (after[name] === undefined && before[name] !== undefined) {
      throw new TypeError(`apply left ${name} undefined. To clear a column, set it to null.`)
    }
  }
}

/** Moves resources between Postgres and memory, by their table or by their own `load` and `save`. */
export class ResourceStore {
  readonly #casing: CasingCache
  readonly #tables = new WeakMap<PgTable, AppRows>()

  constructor(app: App) {
    this.#casing = new CasingCache(app.casing)
  }

  async load(
    tx: Transaction,
    source: ResourceSource,
    jobs: LoadingJob[],
    waitForLocks: boolean,
  ): Promise<Loaded> {
    const ids = [...new Set(jobs.flatMap((job) => job.ids))]
    if (ids.length === 0) return { states: new Map(), locked: new Set() }
    if (!('table' in source)) {
      const states = await source.load(tx, ids, jobs)
      // A number among its keys would be a row that no job finds.
      if (states instanceof Map && [...states.keys()].every((id) => typeof id === 'string')) {
        return { states, locked: new Set() }
      }
      throw new TypeError(
        `load of ${source.name} must return a Map from each id, as text, to its state.`,
      )
    }

    const { field, column } = primaryKeyOf(source.table)
    const rows = this.#rowsOf(source.table)
    const possible = ids.filter((id) => fitsColumn(column, id))
    const found = await rows.lock(tx, field, possible, !waitForLocks)
    const states = new Map(found.map((row) => [String(row[field]), row]))
    const unseen = waitForLocks ? [] : possible.filter((id) => !states.has(id))
    return {
      states,
      locked: new Set(unseen.length > 0 ? await rows.existingIds(tx, field, unseen) : []),
    }
  }

  async save(tx: Transaction, source: ResourceSource, changes: Change<object>[]): Promise<void> {
    if (changes.length === 0) return
    if (!('table' in source)) return void (await source.save(tx, changes))
    const { field } = primaryKeyOf(source.table)
    const patches = (changes as Change<AppRow>[]).map(({ before, after }) => {
      const patch: AppRow = { [field]: before[field] }
      for (const name in after) {
        if (!isSameState(before[name], after[name])) patch[name] = after[name]
      }
      return patch
    })
    await this.#rowsOf(source.table).update(tx, field, patches)
  }

  /** Table by table, in the order in which each was first named. */
  async insert(tx: Transaction, inserts: readonly Insert[]): Promise<void> {
    for (const table of new Set(inserts.map((insert) => insert.table))) {
      const rows = inserts.filter((insert) => insert.table === table).map(({ row }) => row)
      await this.#rowsOf(table).insert(tx, rows)
    }
  }

  #rowsOf(table: PgTable): AppRows {
    const rows = this.#tables.get(table) ?? new AppRows(table, this.#casing)
    this.#tables.set(table, rows)
    return rows
  }
}
