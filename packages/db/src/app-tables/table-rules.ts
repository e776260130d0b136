// A worker may apply several jobs to a resource's row and save it only once. These queries tell it
// whether that is safe: which triggers, checks and keys the table has, and whether the unsaved
// states in between would have passed them.

import { type SQL, sql, type TablesRelationalConfig } from 'drizzle-orm'
import { getTableConfig, type PgColumn, type PgTable } from 'drizzle-orm/pg-core'
import type { PostgresJsTransaction } from 'drizzle-orm/postgres-js'

type Tx = PostgresJsTransaction<Record<string, never>, TablesRelationalConfig>

/** What Postgres does when a row of one of the app's tables is written, partitions included. */
export interface TableRules {
  id: string
  name: string
  /** This is false for a view or a foreign table. */
  isTable: boolean
  /**
   * These name what can run arbitrary code when a row is updated or inserted, such as "a trigger".
   */
  onUpdate: string | null
  onInsert: string | null
  columns: ColumnRules[]
  /** `columns` is null for a check on the whole row. */
  checks: { expression: string; columns: string[] | null; isValidated: boolean }[]
  /** The columns that are part of a unique, exclusion, foreign or partition key. */
  keyColumns: string[]
  /** An index can refuse a value that is long, or for which its expression or its condition fails. */
  indexedColumns: { name: string; inExpression: boolean }[]
  /** The ids of the tables that its foreign keys refer to. */
  references: string[]
}

export interface ColumnRules {
  name: string
  /** `type` includes the length or precision, as in `numeric(12,2)`, and `baseType` does not. */
  type: string
  baseType: string
  isDomain: boolean
  isNullable: boolean
  isGenerated: boolean
  hasDefault: boolean
}

/** Reads the catalog each time, since drizzle's schema may differ and a migration may come at any moment. */
export async function readTableRules(tx: Tx, table: PgTable): Promise<TableRules> {
  const { schema, name } = getTableConfig(table)
  const customCodeOn = (event: number): SQL => sql`
    case when relkind not in ('r', 'p') then 'a view or a foreign table'
      when row_security_active(oid) then 'row-level security'
      when relhasrules then 'a rule'
      when exists (
        select from pg_trigger
        where tgrelid = any(family) and not tgisinternal and tgenabled <> 'D' and tgtype & ${event} <> 0
      ) then 'a trigger'
      when exists (select from called where (not is_default or ${event} = 4)) then 'a function of its own in a check or a default' end`
  // Without parameters, Postgres plans the statement once for each connection.
  const statement = sql`
    with recursive tree(id) as (
      select concat_ws('.', quote_ident(${schema ?? null}), quote_ident(${name}))::regclass::oid
      union select inhrelid from pg_inherits, tree where inhparent = id
    ), root as materialized (select array_agg(id) as family from tree), indexed as (
      select attname, indisunique or indisexclusion as is_key, 
        indexprs is not null or indpred is not null as in_expression
      from root, pg_index join pg_attribute on attrelid = indrelid
      where indrelid = any(family) and attnum > 0 and (attnum = any(indkey) or attnum in (
        select refobjsubid from pg_depend where classid = 'pg_class'::regclass and objid = indexrelid))
    ), constrained as (
      select contype, confrelid, convalidated, pg_get_expr(conbin, conrelid) as expression,
        case when 0 <> all(conkey) then array(
          select attname from pg_attribute where attrelid = conrelid and attnum = any(conkey)) end as names
      from root, pg_constraint where conrelid = any(family)
    ), called as (
      -- A function that is written in SQL or the like, and is not immutable, may read any table.
      select is_default from root, lateral (
        select 'pg_constraint'::regclass as class, oid, false as is_default from pg_constraint where conrelid = any(family)
        union all
        select 'pg_constraint'::regclass, check_of_domain.oid, false
        from pg_attribute join pg_constraint check_of_domain on contypid = atttypid where attrelid = any(family)
        union all
        select 'pg_attrdef'::regclass, oid, true from pg_attrdef where adrelid = any(family)
      ) rule
      join pg_depend on classid = class and objid = rule.oid and refclassid = 'pg_proc'::regclass
      where (
        select provolatile <> 'i' and (select lanispl or lanname = 'sql' from pg_language where oid = prolang)
        from pg_proc where oid = refobjid)
    )
    select json_build_object(
      'id', oid::text, 'name', relname, 'isTable', relkind in ('r', 'p'),
      'onUpdate', ${customCodeOn(16)}, 'onInsert', ${customCodeOn(4)},
      'columns', array(
        select json_build_object(
          'name', attname, 'type', format_type(atttypid, atttypmod), 'baseType', format_type(atttypid, -1),
          'isDomain', (select typtype = 'd' from pg_type where oid = atttypid),
          'isNullable', not attnotnull, 'isGenerated', attgenerated <> '',
          'hasDefault', atthasdef or attidentity <> '')
        from pg_attribute where attrelid = pg_class.oid and attnum > 0 and not attisdropped),
      'checks', array(
        select jsonb_build_object('expression', expression, 'columns', names, 'isValidated', convalidated)
        from constrained where contype = 'c' group by 1),
      'keyColumns', array(
        select attname from indexed where is_key
        union select unnest(names) from constrained where contype = 'f'
        -- A column of a partition key is recorded as depending on its table.
        union select attname from pg_depend join pg_attribute on attrelid = objid and attnum = objsubid
        where (relkind = 'p' or relispartition) and classid = 'pg_class'::regclass and deptype = 'i'
          and objid = any(family || array(select relid::oid from pg_partition_ancestors(pg_class.oid)))),
      'indexedColumns', array(
        select distinct jsonb_build_object('name', attname, 'inExpression', in_expression) from indexed),
      'references', array(select distinct confrelid::text from constrained where contype = 'f')
    )::text as rules
    from root, pg_class where oid = family[1]`
  const [row] = await tx.execute<{ rules: string }>(statement.inlineParams())
  return JSON.parse(row?.rules as string)
}

/** Values that a row might be given, by the names of their columns, as the driver would send them. */
export type CandidateRow = Record<string, string | null>

export interface Trial {
  table: PgTable
  rules: TableRules
  idColumn: string
  /** The columns that any of the rows changes. The others keep what is stored. */
  changed: ReadonlySet<string>
  /** The columns whose values are to be returned, by the names of their fields. */
  wanted: ReadonlyMap<string, { name: string; column: PgColumn }>
  checks: TableRules['checks']
  rows: readonly CandidateRow[]
}

export type TrialResult = { passes: boolean; values: Record<string, unknown> }

/**
 * Finds out in one statement, and without writing, what each row would hold if it were saved and
 * read again, and whether it would pass the checks. It throws for a value that does not fit its type.
 */
export async function dryRunRows(tx: Tx, trial: Trial): Promise<TrialResult[]> {
  const { table, rules, idColumn, changed, wanted, checks, rows } = trial
  const given = (name: string): SQL => {
    const { type } = rules.columns.find((column) => column.name === name) as ColumnRules
    return sql`(inturn_row ->> ${sql`${name}`.inlineParams()})::${sql.raw(type)}`
  }
  const stored = (name: string): SQL => sql`stored.${sql.identifier(name)}`
  const names = new Set([...changed, ...checks.flatMap(({ columns }) => columns ?? [])])
  const columns = Array.from(names, (name) => {
    const value = changed.has(name)
      ? sql`case when inturn_row ? ${sql`${name}`.inlineParams()} then ${given(name)} else ${stored(name)} end`
      : stored(name)
    return sql`${value} as ${sql.identifier(name)}`
  })
  const passes = checks.map(({ expression }) => `(${expression}) is not false`).join(' and ')
  const values = Array.from(wanted, ([field, { name, column }]) => [
    field,
    sql`${sql.identifier(name)}`.mapWith(column),
  ])
  const results = await tx
    .select({
      passes: sql<boolean>`${sql.raw(passes || 'true')}`,
      values: Object.fromEntries(values),
    })
    .from(sql`(
      select inturn_number, ${sql.join(columns, sql`, `)}
      from jsonb_array_elements(${JSON.stringify(rows)}::text::jsonb)
        with ordinality given(inturn_row, inturn_number)
      join ${table} stored on ${stored(idColumn)} = ${given(idColumn)}
    ) ${sql.identifier(rules.name)}`)
    .orderBy(sql`inturn_number`)
  return results as TrialResult[]
}
