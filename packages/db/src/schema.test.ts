import { migratedDatabase } from '@inturn/test-support/stores'
import { is, SQL, sql } from 'drizzle-orm'
import { getTableConfig, PgDialect, PgSequence, PgTable } from 'drizzle-orm/pg-core'
import postgres from 'postgres'
import { expect, onTestFinished, test } from 'vitest'
import * as schema from './schema.ts'

const render = (value) =>
  new PgDialect().sqlToQuery((is(value, SQL) ? value : sql`${value}`).inlineParams(), 'indexes').sql

const list = (columns) => columns.map((it) => (is(it, SQL) ? render(it) : `"${it.name}"`)).join()
const words = (...parts) => parts.filter(Boolean).join(' ')

function createTable(table) {
  const { schema, name, columns, primaryKeys, checks, indexes, ...rest } = getTableConfig(table)
  // These would be left out below, and so would go unchecked.
  expect([...rest.foreignKeys, ...rest.uniqueConstraints, ...rest.policies]).toEqual([])
  const parts = [
    ...columns.map((column) =>
      words(
        `"${column.name}" ${column.getSQLType()}`,
        column.primary && 'primary key',
        column.isUnique && 'unique',
        column.notNull && 'not null',
        column.default !== undefined && `default ${render(column.default)}`,
        column.generated && `generated always as (${render(column.generated.as)}) stored`,
        column.generatedIdentity && 'generated always as identity',
      ),
    ),
    ...primaryKeys.map((key) => `constraint ${key.getName()} primary key (${list(key.columns)})`),
    ...checks.map((check) => `constraint ${check.name} check (${render(check.value)})`),
  ]
  const createIndexes = indexes.map(({ config }) =>
    words(
      `create ${config.unique ? 'unique' : ''} index ${config.name} on ${schema}.${name}`,
      `using ${config.method} (${list(config.columns)})`,
      config.with && `with (${Object.entries(config.with).map((option) => option.join('='))})`,
      config.where && `where ${render(config.where)}`,
    ),
  )
  return [`create table ${schema}.${name} (${parts})`, ...createIndexes]
}

function createSequence({ schema, seqName, seqOptions: { minValue, ...rest } = {} }) {
  expect(rest).toEqual({})
  return words(
    `create sequence ${schema}.${seqName}`,
    minValue !== undefined && `minvalue ${minValue}`,
  )
}

/** Returns one line for each column, constraint, index and sequence, in Postgres's own words. */
async function describeSchema(client) {
  const rows = await client`
    select concat_ws(' ', relname || '.' || attname, format_type(atttypid, atttypmod),
      nullif(attcollation, 0)::regcollation, case when attnotnull then 'not null' end,
      case when attgenerated <> '' then 'generated' end, pg_get_expr(adbin, adrelid)) as line
    from pg_class join pg_attribute on attrelid = pg_class.oid
      left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    where relnamespace = 'inturn'::regnamespace and relkind in ('r', 'p') and attnum > 0
      and not attisdropped
    union all
    select concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    from pg_constraint where connamespace = 'inturn'::regnamespace
    union all
    select indexdef from pg_indexes where schemaname = 'inturn'
    union all
    select concat_ws(' ', sequencename, data_type, min_value, max_value, increment_by, cache_size)
    from pg_sequences where schemaname = 'inturn'`
  return rows.map(({ line }) => line).sort()
}

test('the schema describes exactly the tables and sequences that the migrations create', async () => {
  const client = postgres(await migratedDatabase(), { max: 1, onnotice() {} })
  onTestFinished(() => client.end())
  const migrated = await describeSchema(client)

  // Everything is created again from schema.ts. The functions stay, because an index calls one.
  const drops = await client`
    select format('drop %s %s cascade', case relkind when 'S' then 'sequence' else 'table' end,
      oid::regclass) as statement
    from pg_class where relnamespace = 'inturn'::regnamespace and relkind in ('r', 'p', 'S')
      -- An identity column's sequence goes with its table.
      and oid not in (select objid from pg_depend where deptype = 'i' and relkind = 'S')`
  for (const { statement } of drops) await client.unsafe(statement)
  expect(await describeSchema(client)).toEqual([])
  const creates = Object.values(schema).flatMap((it) =>
    is(it, PgTable) ? createTable(it) : is(it, PgSequence) ? createSequence(it) : [],
  )
  for (const statement of creates) await client.unsafe(statement)

  expect(await describeSchema(client)).toEqual(migrated)
})
