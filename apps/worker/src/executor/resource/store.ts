import {
  type App,
  fitsColumn,
  isRefusal,
  type LoadedResourceOptions,
  type LoadingJob,
  normalKey,
  primaryKeyOf,
  type ResourceDefinition,
  type ResourceSource,
  type TableResourceOptions,
  type Transaction,
} from '@inturn/core'
import { type AppRow, AppRows, type QueuedJob, readTableRules, type TableRules } from '@inturn/db'
import { CasingCache } from 'drizzle-orm/casing'
import type { PgTable } from 'drizzle-orm/pg-core'
import { asReadBack } from './column-values.ts'
import { type Selection, selectSteps } from './save-together.ts'
import { copyState, isSameState } from './state-copy.ts'
import type { StateChange, Step } from './step.ts'

export function openStore(app: App, tx: Transaction, source: ResourceSource): Store {
  return 'table' in source ? new TableStore(app, tx, source) : new LoadedStore(app, tx, source)
}

/** Holds a resource's states for one batch, and moves them between Postgres and memory. */
export abstract class Store {
  readonly name: string
  /** Whether `create` has inserted rows in this transaction. */
  hasCreated = false
  protected readonly tx: Transaction
  protected readonly states = new Map<string, object>()
  /** The tables' triggers and constraints. They are read only for a batch of several jobs. */
  protected readonly rules = new Map<PgTable, TableRules>()
  readonly #app: App

  constructor(app: App, tx: Transaction, name: string) {
    this.#app = app
    this.tx = tx
    this.name = name
  }

  /**
   * Loads the states, and returns the ids whose rows another transaction has locked. It waits for a
   * lock only on the ids in `waitFor`.
   */
  abstract load(jobs: LoadingJob[], waitFor: readonly string[]): Promise<ReadonlySet<string>>
  /** Whether a job may share this batch with those that were admitted before it. */
  abstract admits(job: QueuedJob, definition: ResourceDefinition, ids: readonly string[]): boolean
  abstract copy(ids: readonly string[]): Map<string, object>
  /** Returns what a job changed in its copies. Throws if a change cannot be saved. */
  abstract compare(copies: ReadonlyMap<string, object>): StateChange[]
  /** Chooses the steps that give the same rows when saved together as when saved one by one. */
  abstract select(steps: Step[]): Promise<Selection>
  protected abstract saveStates(changes: StateChange[]): Promise<unknown>

  /** Whether any of these ids has no state, and `create` would give it one. */
  needsCreating(_ids: readonly string[]): boolean {
    return false
  }

  /** Stores the first state of each id that has none, and loads it. */
  async create(_ids: readonly string[]): Promise<void> {}

  has(id: string): boolean {
    return this.states.has(id)
  }

  /**
   * Fills in the defaults that drizzle computes, so that they are checked with the rest of the row.
   */
  withDefaults(table: PgTable, row: AppRow): AppRow {
    return this.rowsOf(table).withDefaults(row)
  }

  accept(changes: readonly StateChange[]): void {
    for (const { id, state } of changes) this.states.set(id, state)
  }

  /** Inserts the new rows table by table, in order of first use, and then saves the states. */
  async save(steps: readonly Step[]): Promise<void> {
    const inserts = steps.flatMap((step) => step.inserts)
    for (const table of new Set(inserts.map((insert) => insert.table))) {
      const rows = inserts.filter((insert) => insert.table === table).map(({ row }) => row)
      await this.rowsOf(table).insert(this.tx, rows, this.rules.get(table))
    }
    const changes = steps.flatMap((step) => step.changes ?? [])
    if (changes.length > 0) await this.saveStates(changes)
  }

  protected async readRules(steps: readonly Step[], own: PgTable[]): Promise<void> {
    const inserted = steps.flatMap(({ inserts }) => inserts.map(({ table }) => table))
    const read = async (table: PgTable): Promise<unknown> =>
      this.rules.set(table, await readTableRules(this.tx, table))
    await Promise.all(Array.from(new Set([...own, ...inserted]), read))
  }

  protected rowsOf(table: PgTable): AppRows {
    const ofApp = rowsByApp.get(this.#app) ?? new WeakMap<PgTable, AppRows>()
    const rows = ofApp.get(table) ?? new AppRows(table, new CasingCache(this.#app.casing))
    rowsByApp.set(this.#app, ofApp.set(table, rows))
    return rows
  }
}

const rowsByApp = new WeakMap<App, WeakMap<PgTable, AppRows>>()

/** The store of a resource that is defined by a drizzle table, with one row for each id. */
class TableStore extends Store {
  readonly #table: PgTable
  readonly #rows: AppRows
  readonly #idField: string
  readonly #source: TableResourceOptions

  constructor(app: App, tx: Transaction, source: TableResourceOptions) {
    super(app, tx, source.name)
    const { table } = source
    this.#source = source
    this.#table = table
    this.#rows = this.rowsOf(table)
    this.#idField = primaryKeyOf(table).field
  }

  async load(jobs: LoadingJob[], waitFor: readonly string[]): Promise<ReadonlySet<string>> {
    const { column } = primaryKeyOf(this.#table)
    const ids = [...new Set(jobs.flatMap((job) => job.ids))].filter((id) => fitsColumn(column, id))
    const awaited = ids.filter((id) => waitFor.includes(id))
    const others = ids.filter((id) => !waitFor.includes(id))
    await this.#lock(awaited, false)
    await this.#lock(others, true)
    const unseen = others.filter((id) => !this.states.has(id))
    if (unseen.length === 0) return new Set()
    return new Set(await this.#rows.existingIds(this.tx, this.#idField, unseen))
  }

  override needsCreating(ids: readonly string[]): boolean {
    return this.#source.create !== undefined && ids.some((id) => this.#isCreatable(id))
  }

  override async create(ids: readonly string[]): Promise<void> {
    const missing = [...new Set(ids)].filter((id) => this.#isCreatable(id))
    const rows = missing.sort().map((id) => this.#firstRow(id))
    this.hasCreated = true
    await this.#rows.insertMissing(this.tx, this.#idField, rows)
    // This reads a row that another writer inserted first, and what a trigger did to the others.
    const present = ids.filter((id) => this.states.delete(id))
    await this.#lock([...present, ...missing], false)
  }

  #isCreatable(id: string): boolean {
    return !this.states.has(id) && fitsColumn(this.#rows.columnOf(this.#idField), id)
  }

  #firstRow(text: string): AppRow {
    const { dataType } = this.#rows.columnOf(this.#idField)
    const id = dataType === 'number' ? Number(text) : dataType === 'bigint' ? BigInt(text) : text
    const values: unknown = this.#source.create?.(id)
    if (typeof values !== 'object' || !values || values instanceof Promise || isRefusal(values)) {
      throw new TypeError(`create of ${this.name} must return the values of a row, synchronously.`)
    }
    const row: AppRow = { [this.#idField]: id, ...values }
    if (String(row[this.#idField]) !== text) {
      throw new TypeError(`create of ${this.name} must not change ${this.#idField}.`)
    }
    // This throws for a misspelled field, which drizzle would ignore.
    for (const field in row) this.#rows.columnOf(field)
    return this.#rows.withDefaults(row)
  }

  admits(): boolean {
    return true
  }

  /** Each column is copied by itself, since two columns of a stored row cannot share an object. */
  copy(ids: readonly string[]): Map<string, object> {
    const copies = new Map<string, object>()
    for (const id of ids) {
      const row: AppRow = { ...this.states.get(id) }
      for (const field in row)
        if (typeof row[field] === 'object') row[field] = copyState(row[field])
      copies.set(id, row)
    }
    return copies
  }

  compare(copies: ReadonlyMap<string, object>): StateChange[] {
    const changes: StateChange[] = []
    for (const [id, after] of copies as Map<string, AppRow>) {
      const before = this.states.get(id) as AppRow
      const [patch, state]: [AppRow, AppRow] = [{}, { ...before }]
      for (const field in { ...before, ...after }) {
        if (isSameState(before[field], after[field])) continue
        if (field === this.#idField) throw new TypeError(`apply must not change ${field}.`)
        if (after[field] === undefined) {
          throw new TypeError(`apply left ${field} undefined. To clear a column, set it to null.`)
        }
        patch[field] = after[field]
        state[field] = asReadBack(this.#rows.columnOf(field), after[field])
      }
      if (Object.keys(patch).length > 0) changes.push({ id, state, patch })
    }
    return changes
  }

  async select(steps: Step[]): Promise<Selection> {
    const writes = steps.some(({ changes, inserts }) => changes?.length || inserts.length)
    if (steps.length < 2 || !writes) return { kept: steps }
    await this.readRules(steps, [this.#table])
    const own = { table: this.#table, rows: this.#rows, idField: this.#idField }
    return await selectSteps(this.tx, steps, this.rules, own)
  }

  protected async saveStates(changes: StateChange[]): Promise<void> {
    const patches = new Map<string, AppRow>()
    for (const { id, state, patch } of changes) {
      const merged = patches.get(id) ?? { [this.#idField]: (state as AppRow)[this.#idField] }
      patches.set(id, Object.assign(merged, patch))
    }
    const rules = this.rules.get(this.#table)
    await this.#rows.update(this.tx, this.#idField, [...patches.values()], rules)
  }

  async #lock(ids: string[], skipLocked: boolean): Promise<void> {
    if (ids.length === 0) return
    for (const row of await this.#rows.lock(this.tx, this.#idField, ids, skipLocked)) {
      this.states.set(String(row[this.#idField]), row)
    }
  }
}

/** The store of a resource that has its own `load` and `save`. */
class LoadedStore extends Store {
  readonly #source: LoadedResourceOptions
  #loaded: ReadonlyMap<string, object> = new Map()
  /** Maps each normalized id to the one spelling, or the one job, that may use it in this batch. */
  readonly #owners = new Map<string, string>()

  constructor(app: App, tx: Transaction, source: LoadedResourceOptions) {
    super(app, tx, source.name)
    this.#source = source
  }

  async load(jobs: LoadingJob[]): Promise<ReadonlySet<string>> {
    const ids = [...new Set(jobs.flatMap((job) => job.ids))]
    const states = ids.length > 0 ? await this.#source.load(this.tx, ids, jobs) : new Map()
    // Ids are looked up as strings, so no job would find a state that is stored under a number.
    if (!(states instanceof Map) || [...states.keys()].some((id) => typeof id !== 'string')) {
      throw new TypeError(
        `load of ${this.name} must return a Map from each id, as text, to its state.`,
      )
    }
    this.#loaded = states
    for (const [id, state] of states) if (state) this.states.set(id, state)
    return new Set()
  }

  /**
   * A job that relies on constraints shares its ids with no other job, because Postgres checks only
   * the state that is saved. Two spellings of an id cannot share a batch either: they may name the
   * same row, and one would overwrite the other.
   */
  admits(job: QueuedJob, { refusals }: ResourceDefinition, ids: readonly string[]): boolean {
    const reliesOnConstraints = Object.keys(refusals).length > 0
    const owners = ids.map((id) => [normalKey(id), reliesOnConstraints ? job.id : id] as const)
    if (owners.some(([normal, owner]) => (this.#owners.get(normal) ?? owner) !== owner))
      return false
    for (const [normal, owner] of owners) this.#owners.set(normal, owner)
    return true
  }

  copy(ids: readonly string[]): Map<string, object> {
    return copyState(new Map(ids.map((id) => [id, this.states.get(id) as object])))
  }

  compare(copies: ReadonlyMap<string, object>): StateChange[] {
    return Array.from(copies, ([id, state]) => ({ id, state }))
  }

  async select(steps: Step[]): Promise<Selection> {
    if (steps.length < 2) return { kept: steps }
    await this.readRules(steps, [])
    return await selectSteps(this.tx, steps, this.rules)
  }

  protected async saveStates(changes: StateChange[]): Promise<void> {
    const last = new Map(changes.map(({ id, state }) => [id, state]))
    const changed = Array.from(last, ([id, after]) => ({
      id,
      before: this.#loaded.get(id) as object,
      after,
    })).filter(({ before, after }) => !isSameState(before, after))
    if (changed.length > 0) await this.#source.save(this.tx, changed)
  }
}
