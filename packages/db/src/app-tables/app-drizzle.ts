import {
  createTableRelationsHelpers,
  extractTablesRelationalConfig,
  type Query,
  type RelationalSchemaConfig,
  type TablesRelationalConfig,
} from 'drizzle-orm'
import {
  type PgColumn,
  PgDialect,
  type PgPreparedQuery,
  type PgTransactionConfig,
  type PreparedQueryConfig,
  type SelectedFieldsOrdered,
} from 'drizzle-orm/pg-core'
import {
  PostgresJsDatabase,
  PostgresJsSession,
  PostgresJsTransaction,
} from 'drizzle-orm/postgres-js'
import type postgres from 'postgres'
import { inUtc, pinFormats, pinFormatsFirst } from '../connection/formats.ts'
import type { Pool } from '../connection/pool.ts'
import type { Statement } from '../connection/statements.ts'

// This file builds the `db` and `tx` that the app's code gets. They differ from drizzle's own in
// two ways. The server's settings do not change how values are written as text. And a JSON string
// is not parsed a second time, which would turn "123" into a number.

type Tables = Record<string, never>
type Schema = RelationalSchemaConfig<TablesRelationalConfig>
type Tx = PostgresJsTransaction<Tables, TablesRelationalConfig>

/** The two methods that drizzle asks of a transaction of postgres.js. */
export interface TransactionClient {
  unsafe(text: string, parameters: never[]): Promise<unknown>
  savepoint(work: (client: TransactionClient) => Promise<unknown>): Promise<unknown>
}

export interface DrizzleOptions {
  schema?: Record<string, unknown> | undefined
  casing?: 'snake_case' | 'camelCase' | undefined
}

/** These commands return no rows, and some of them cannot run in a transaction. */
const utilityCommand =
  /^(\s|--.*\n|\/\*[^*]*\*\/)*(vacuum|create|drop|alter|reindex|cluster|call|do)\b/i

export class AppDrizzle {
  readonly dialect: PgDialect
  readonly schema: Schema

  constructor({ schema: fullSchema = {}, casing }: DrizzleOptions) {
    const { tables, tableNamesMap } = extractTablesRelationalConfig(
      fullSchema,
      createTableRelationsHelpers,
    )
    this.dialect = new Dialect({ casing })
    this.schema = { fullSchema, schema: tables, tableNamesMap }
  }

  /** Returns a `tx` for a transaction that is already open and has its formats pinned. */
  inTransaction(client: TransactionClient): Tx {
    return new Transaction(this, client)
  }

  /** Returns a `db` for a pool that `useDrizzleTypes` has prepared. */
  onPool(pool: Pool): PostgresJsDatabase<Tables> {
    const unsafe = (
      text: string,
      parameters?: never[],
      options?: postgres.UnsafeQueryOptions,
    ): Promise<unknown> => {
      let asArrays = false
      const statementOn = (sql: Pick<Pool, 'unsafe'>): Statement => {
        const statement = sql.unsafe<postgres.Row[]>(text, parameters, options)
        return asArrays ? (statement.values() as never) : statement
      }
      async function run(): Promise<unknown> {
        if (!parameters?.length && utilityCommand.test(text)) return await statementOn(pool)
        if (parameters?.length || !text.includes(';')) {
          return (await pool.batch([pinFormats(pool), statementOn(pool)]))[1]
        }
        // The text may hold several statements, which a batch does not take.
        const { rows } = await pool.begin(async (sql) => {
          await pinFormatsFirst(sql)
          return { rows: await statementOn(sql) }
        })
        return rows
      }
      // The query is sent one microtask later, because drizzle may first call `values()`.
      const sent = Promise.resolve().then(run)
      const values = (): Promise<unknown> => {
        asArrays = true
        return sent
      }
      return Object.assign(sent, { values })
    }
    const session = new Session(this, { unsafe, begin: pool.begin })
    const db = new PostgresJsDatabase<Tables>(this.dialect, session as never, this.schema as never)
    return Object.assign(db, { $client: pool })
  }
}

class Session extends PostgresJsSession<Pool, Tables, TablesRelationalConfig> {
  readonly #drizzle: AppDrizzle

  constructor(drizzle: AppDrizzle, client: object) {
    super(client as Pool, drizzle.dialect, drizzle.schema)
    this.#drizzle = drizzle
  }

  override prepareQuery<Config extends PreparedQueryConfig>(
    query: Query,
    fields: SelectedFieldsOrdered | undefined,
    ...rest: [name: string | undefined, isResponseInArrayMode: boolean]
  ): PgPreparedQuery<Config> {
    return super.prepareQuery(query, fields?.map(withExactDecoder), ...rest)
  }

  override async transaction<Result>(
    work: (tx: Tx) => Promise<Result>,
    config?: PgTransactionConfig,
  ): Promise<Result> {
    const run = async (client: postgres.TransactionSql): Promise<Result> => {
      await pinFormatsFirst(client)
      const tx = this.#drizzle.inTransaction(client)
      if (config) await tx.setTransaction(config)
      return await work(tx)
    }
    return (await this.client.begin(run)) as Result
  }
}

class Transaction extends PostgresJsTransaction<Tables, TablesRelationalConfig> {
  readonly #drizzle: AppDrizzle
  readonly #client: TransactionClient

  constructor(drizzle: AppDrizzle, client: TransactionClient) {
    super(drizzle.dialect, new Session(drizzle, client) as never, drizzle.schema)
    this.#drizzle = drizzle
    this.#client = client
  }

  override async transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result> {
    const run = (client: TransactionClient): Promise<Result> =>
      work(this.#drizzle.inTransaction(client))
    return (await this.#client.savepoint(run)) as Result
  }
}

/** Relational queries take their decoders from here, and not from the session's fields. */
class Dialect extends PgDialect {
  override buildRelationalQueryWithoutPK(
    ...given: Parameters<PgDialect['buildRelationalQueryWithoutPK']>
  ): ReturnType<PgDialect['buildRelationalQueryWithoutPK']> {
    const query = super.buildRelationalQueryWithoutPK(...given)
    return { ...query, selection: query.selection.map(withExactDecoder) }
  }
}

function withExactDecoder<Selected extends { field: object }>(selected: Selected): Selected {
  const field = withExactDecoding(selected.field)
  return field === selected.field ? selected : { ...selected, field }
}

/** A field is a column, an expression with a `decoder`, or an alias of such an expression in `sql`. */
function withExactDecoding(field: object): object {
  const { decoder, sql, withTimezone } = field as {
    decoder?: object
    sql?: object
    withTimezone?: boolean
  }
  const replacing = (name: string, value: unknown): object =>
    Object.create(field, { [name]: { value } })
  if (holdsJson(field)) return replacing('mapFromDriverValue', (parsed: unknown) => parsed)
  if (withTimezone && (field as PgColumn).columnType.startsWith('PgTimestamp')) {
    // The rows of a relation arrive as JSON, which the pool's parser of times does not see.
    const decode = (text: string): unknown => (field as PgColumn).mapFromDriverValue(inUtc(text))
    return replacing('mapFromDriverValue', decode)
  }
  const [name, inner] = decoder ? ['decoder', decoder] : ['sql', sql]
  const replaced = inner && withExactDecoding(inner)
  return replaced === inner ? field : replacing(name, replaced)
}

function holdsJson(field: object): boolean {
  const { columnType, baseColumn } = field as Partial<PgColumn> & { baseColumn?: PgColumn }
  return baseColumn ? holdsJson(baseColumn) : columnType === 'PgJsonb' || columnType === 'PgJson'
}
