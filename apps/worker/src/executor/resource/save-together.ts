import type { Transaction } from '@inturn/core'
import {
  type AppRow,
  type AppRows,
  type CandidateRow,
  type ColumnRules,
  dryRunRows,
  type TableRules,
} from '@inturn/db'
import { getTableColumns, isSQLWrapper } from 'drizzle-orm'
import type { PgColumn, PgTable } from 'drizzle-orm/pg-core'
import { asParameter, survivesSaving } from './column-values.ts'
import { isSameState } from './state-copy.ts'
import { BlockedKeys, type Step } from './step.ts'

/*
 * Decides which jobs of a resource's batch can be saved together. A batch must give the same
 * outcomes and rows as if its jobs had been saved one by one. A step is therefore kept only if
 * saving the earlier steps first could not have changed its result. The other jobs run again in the
 * next batch, on freshly loaded rows.
 *
 *   - A write that can affect or depend on other rows, such as through a trigger, is saved alone.
 *   - If saving changes a row further, as with a generated column, no later job may use that row.
 *   - States that Postgres might round, or refuse by a check, are tested first, in one statement.
 */

export interface Selection {
  kept: Step[]
  /** Why some steps were left out. It is set only if later batches will have the same problem. */
  reason?: string | undefined
}

/** The table of a `table` resource. */
export interface OwnTable {
  table: PgTable
  rows: AppRows
  idField: string
}

/** A string of this length always fits in a btree index entry, which holds about 2 700 bytes. */
const safeIndexedLength = 500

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
    // A later job might need the new row, which did not exist when the batch was loaded.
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
    const verified = (await table?.testStates(tx, chosen)) ?? { kept: chosen }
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
      // Saved together, a row could refer to one that only a later job inserts, and wrongly
      // succeed.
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

/** Decides whether a batch's changes to the resource's own table can be saved together. */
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
      // Loading the rows selected every column, so each of them exists.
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
      const isLong = typeof value === 'object' || String(value).length > safeIndexedLength
      const mayFailIndex = indexedColumns.some(
        (it) =>
          it.name === name &&
          (it.inExpression || (isLong && value !== null && !(value instanceof Date))),
      )
      const isKnown =
        survivesSaving(column, rules, value) || asParameter(column, rules, value) !== undefined
      if (isKnown && !mayFailIndex) return undefined
      return `a value in ${table}.${name} can be checked only by saving it`
    })
  }

  /**
   * Tests intermediate states in Postgres. Leaves out each step that fails a check constraint, and
   * the steps that read a value that saving would have changed.
   */
  async testStates(tx: Transaction, steps: Step[]): Promise<Selection> {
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
    // A row may already violate a NOT VALID check, in which case Postgres refuses any change to it.
    const checks = this.#rules.checks.filter(({ columns, isValidated }) =>
      columns?.some((it) => changed.has(it) || (!isValidated && changed.size > 0)),
    )
    if (checks.length === 0 && wanted.size === 0) return { kept: steps }

    const idColumn = this.#own.rows.nameOf(this.#own.idField)
    const latestRows = new Map<string, CandidateRow>()
    const rows = trials.map(({ id, patch }) => {
      const row: CandidateRow = { ...latestRows.get(id), [idColumn]: id }
      for (const field in patch) {
        const { name, column, rules } = this.#fields.get(field) as Field
        const value = patch[field]
        const isJson = column.dataType === 'json' && value !== null
        row[name] = isJson ? JSON.stringify(value) : (asParameter(column, rules, value) ?? null)
      }
      latestRows.set(id, row)
      return row
    })
    const { table } = this.#own
    const results = await dryRunRows(tx, {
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
    // If the first step fails a check, save it alone, so that its job gets the real Postgres error.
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

  /** Lists the states that a later step has read. A row's final state is tested by saving it. */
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
