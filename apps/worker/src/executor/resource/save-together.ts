import type { Transaction } from '@inturn/core'
import {
  type AppRow,
  type AppRows,
  type ColumnRules,
  type TableRules,
  type TrialRow,
  tryRows,
} from '@inturn/db'
import { getTableColumns, isSQLWrapper } from 'drizzle-orm'
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core'
import { asParameter, survivesSaving } from './column-values.ts'
import { isSameState } from './state-copy.ts'
import { BlockedKeys, type Step } from './step.ts'

/*
 * A batch must give the same outcomes and rows as if its jobs had been saved one by one. So of the
 * steps that were applied in memory, only those are kept between which Postgres would have done
 * nothing. The others run again in the next batch, on rows that are loaded afresh.
 *
 *   - A write that can touch or depend on other rows, as through a trigger, is saved by itself.
 *   - A write that changes its own row further, as a generated column does, is the last on that row.
 *   - A state that may be rounded or refused by a check is tried out, all states in one statement.
 */

export interface Selection {
  kept: Step[]
  /** Why some steps were left out, if the cause will last. */
  reason?: string | undefined
}

/** The table of a `table` resource. */
export interface OwnTable {
  table: PgTable
  rows: AppRows
  idField: string
}

/** A btree index takes about 2 700 bytes. */
const surelyIndexableLength = 500

export async function selectSteps(
  tx: Transaction,
  steps: Step[],
  rulesOf: ReadonlyMap<PgTable, TableRules>,
  own?: OwnTable,
): Promise<Selection> {
  const table = own && new ChangedTable(own, rulesOf.get(own.table) as TableRules)
  const kept: Step[] = []
  const blocked = new BlockedKeys()
  const inserted = new Set(steps.flatMap(({ inserts }) => inserts.map((insert) => insert.table)))
  let hasWrites = false
  let reason: string | undefined
  for (const step of steps) {
    const { job } = step.outcome
    if (blocked.holdsBack(job)) continue
    const whyAlone = whyInsertAlone(step, rulesOf, inserted) ?? table?.whyAlone(step)
    if (whyAlone) return await verify(hasWrites ? kept : [...kept, step], whyAlone)
    kept.push(step)
    hasWrites ||= step.inserts.length > 0 || Boolean(step.changes?.length)
    // A later job might be meant for the new row, which was not there to be loaded.
    if (
      own &&
      step.inserts.some(({ table }) => rulesOf.get(table)?.id === rulesOf.get(own.table)?.id)
    )
      break
    const whyLast = table?.whyLastOnRow(step)
    if (whyLast) blocked.add(job)
    reason ??= whyLast
  }
  return await verify(kept, reason)

  async function verify(chosen: Step[], why: string | undefined): Promise<Selection> {
    const verified = (await table?.tryOut(tx, chosen)) ?? { kept: chosen }
    return { kept: verified.kept, reason: (chosen.length < steps.length && why) || verified.reason }
  }
}

function whyInsertAlone(
  { inserts }: Step,
  rulesOf: ReadonlyMap<PgTable, TableRules>,
  inserted: ReadonlySet<PgTable>,
): string | undefined {
  for (const { table, row } of inserts) {
    const { name, onInsert, references } = rulesOf.get(table) as TableRules
    if (onInsert) return `${name} has ${onInsert}`
    if (Object.values(row).some(isSQLWrapper)) return `a row of ${name} is given an SQL expression`
    for (const [other, rules] of rulesOf) {
      // Otherwise a row could refer to one that only a later job inserts.
      if (inserted.has(other) && references.includes(rules.id))
        return `${name} refers to new rows of ${rules.name}`
    }
  }
  return undefined
}

interface Field {
  name: string
  column: PgColumn
  rules: ColumnRules
}

/** Judges the changes that a batch makes to the rows of its own table. */
class ChangedTable {
  readonly #own: OwnTable
  readonly #rules: TableRules
  readonly #fields = new Map<string, Field>()
  /** The columns that Postgres or drizzle sets whenever a row is updated. */
  readonly #computed: string[]

  constructor(own: OwnTable, rules: TableRules) {
    this.#own = own
    this.#rules = rules
    this.#computed = rules.columns.filter((it) => it.isGenerated).map((it) => it.name)
    for (const [field, column] of Object.entries(getTableColumns(own.table))) {
      const name = own.rows.nameOf(field)
      // The load has read every column, so each exists.
      const columnRules = rules.columns.find((it) => it.name === name) as ColumnRules
      this.#fields.set(field, { name, column, rules: columnRules })
      if (column.onUpdateFn) this.#computed.push(name)
    }
  }

  whyAlone(step: Step): string | undefined {
    const { name: table, onUpdate, keyColumns } = this.#rules
    if (!step.changes?.length) return undefined
    if (onUpdate) return `${table} has ${onUpdate}`
    const isKey = (name: string): boolean => keyColumns.includes(name)
    const whyKey = (name: string): string =>
      `${table}.${name} is part of a unique, foreign or partition key`
    const computedKey = this.#computed.find(isKey)
    if (computedKey) return whyKey(computedKey)
    return this.#find(step, ({ name }, value) => {
      if (isSQLWrapper(value)) return `${table}.${name} is given an SQL expression`
      return isKey(name) ? whyKey(name) : undefined
    })
  }

  whyLastOnRow(step: Step): string | undefined {
    const { name: table, checks, indexedColumns } = this.#rules
    if (!step.changes?.length) return undefined
    if (this.#computed[0]) return `${table}.${this.#computed[0]} is generated or has $onUpdate`
    if (checks.some(({ columns }) => !columns)) return `${table} has a check on the whole row`
    return this.#find(step, ({ name, column, rules }, value) => {
      const isLong = typeof value === 'object' || String(value).length > surelyIndexableLength
      const mayFailIndex = indexedColumns.some(
        (it) =>
          it.name === name &&
          (it.inExpression || (isLong && value !== null && !(value instanceof Date))),
      )
      const isKnown =
        survivesSaving(column, rules, value) || asParameter(column, rules, value) !== undefined
      if (isKnown && !mayFailIndex) return undefined
      return `only saving shows what becomes of a value in ${table}.${name}`
    })
  }

  /** Leaves out a step that fails a check, and the steps that saw a value which saving would change. */
  async tryOut(tx: Transaction, steps: Step[]): Promise<Selection> {
    const trials = this.#trialsOf(steps)
    const changed = new Set<string>()
    const wanted = new Map<string, Field>()
    for (const { patch } of trials) {
      for (const field in patch) {
        const known = this.#fields.get(field) as Field
        changed.add(known.name)
        if (!survivesSaving(known.column, known.rules, patch[field])) wanted.set(field, known)
      }
    }
    // A row may break a check that is NOT VALID already, and then any change to it is refused.
    const checks = this.#rules.checks.filter(({ columns, isValidated }) =>
      columns?.some((it) => changed.has(it) || (!isValidated && changed.size > 0)),
    )
    if (checks.length === 0 && wanted.size === 0) return { kept: steps }

    const idColumn = this.#own.rows.nameOf(this.#own.idField)
    const sofar = new Map<string, TrialRow>()
    const rows = trials.map(({ id, patch }) => {
      const row: TrialRow = { ...sofar.get(id), [idColumn]: id }
      for (const field in patch) {
        const { name, column, rules } = this.#fields.get(field) as Field
        const value = patch[field]
        const isJson = column.dataType === 'json' && value !== null
        row[name] = isJson ? JSON.stringify(value) : (asParameter(column, rules, value) ?? null)
      }
      sofar.set(id, row)
      return row
    })
    const { table } = this.#own
    const results = await tryRows(tx, {
      table,
      rules: this.#rules,
      idColumn,
      changed,
      wanted,
      checks,
      rows,
    })

    const [refused, altered] = [new Set<Step>(), new Map<Step, string>()]
    for (const [index, { step, patch, state }] of trials.entries()) {
      const { passes, values } = results[index] as (typeof results)[number]
      if (!passes) refused.add(step)
      for (const [field, { name }] of wanted) {
        if (field in patch && !isSameState(values[field], state[field])) altered.set(step, name)
      }
    }
    // A first step that is refused is saved by itself, so that Postgres gives it the real error.
    if (refused.has(steps[0] as Step)) return { kept: steps.slice(0, 1) }
    const blocked = new BlockedKeys()
    const kept = steps.filter((step) => {
      if (blocked.holdsBack(step.outcome.job)) return false
      if (refused.has(step) || altered.has(step)) blocked.add(step.outcome.job)
      return !refused.has(step)
    })
    const [name] = altered.values()
    return {
      kept,
      reason: name && `${this.#rules.name}.${name} rounds or rewrites the values that it is given`,
    }
  }

  /** Lists the states that a later step has seen. A row's last state is tested by saving it. */
  #trialsOf(steps: Step[]): { step: Step; id: string; patch: AppRow; state: AppRow }[] {
    const lastOn = new Map<string, Step>()
    for (const step of steps) for (const id of step.ids) lastOn.set(id, step)
    return steps.flatMap((step) =>
      (step.changes ?? [])
        .filter(({ id }) => lastOn.get(id) !== step)
        .map(({ id, patch, state }) => ({
          step,
          id,
          patch: patch as AppRow,
          state: state as AppRow,
        })),
    )
  }

  #find(step: Step, why: (field: Field, value: unknown) => string | undefined): string | undefined {
    for (const { patch } of step.changes ?? []) {
      for (const field in patch) {
        const reason = why(this.#fields.get(field) as Field, patch[field])
        if (reason) return reason
      }
    }
    return undefined
  }
}
