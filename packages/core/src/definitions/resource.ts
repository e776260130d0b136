import { checkOptions } from '@inturn/common'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { is } from 'drizzle-orm'
import { PgTable } from 'drizzle-orm/pg-core'
import { z } from 'zod'
import type { Emit, EventSchemas } from './emit.ts'
import { checkIdIsPresent } from './missing-values.ts'
import {
  type BaseDefinition,
  type JobInfo,
  type MutationOf,
  type OnEndHandler,
  type ScheduleContext,
  type SubmitFollowUp,
  toMutation,
  type WithOnEnd,
} from './mutation.ts'
import {
  type DedupeScope,
  type DuplicateCode,
  functionSchema,
  type JobOptions,
  jobOptionShape,
  withDefaults,
} from './options.ts'
import type { Declaring, RefusalSchemas } from './outcomes.ts'
import { canonicalId, primaryKeyOf } from './primary-key.ts'
import type { Refusal } from './refusal.ts'
import type { Caller, Transaction } from './register.ts'

export type ResourceId = string | number | bigint

/** The third argument of `apply`. */
export interface ApplyContext<Events extends EventSchemas = never> extends ScheduleContext {
  job: JobInfo
  emit: Emit<Events>
  submit: SubmitFollowUp
  /** Inserts one or more rows, such as ledger entries, if the job commits. */
  insert<Table extends PgTable>(
    table: Table,
    rows: Table['$inferInsert'] | readonly Table['$inferInsert'][],
  ): void
}

/** A job that is about to be applied to the state that `load` returns. */
export interface LoadingJob {
  mutation: string
  ids: string[]
  input: unknown
  caller: Caller
}

/** The state of one id that jobs have changed. `save` receives a list of these. */
export interface Change<State> {
  id: string
  /** The state as it was loaded. */
  before: State
  after: State
}

export interface TableResourceOptions<Table extends PgTable = PgTable, Row = NewRow<Table>> {
  /** The resource's name. Its keys have the form `<name>:<id>`. */
  name: string
  /** The table's primary key must be a single column, which is the resource's id. */
  table: Table
  /**
   * Returns the values of a row that does not exist yet, as for an insert. inturn sets its id. The
   * row is kept only if a job on it commits.
   */
  create?(id: IdOf<Table>): Row
}

/** drizzle's types show a primary key only if it is declared on its column. */
type IdField<Table extends PgTable> = {
  [Field in keyof Table['_']['columns']]: Table['_']['columns'][Field]['_']['isPrimaryKey'] extends true
    ? Field
    : never
}[keyof Table['_']['columns']]

type IdOf<Table extends PgTable> = [IdField<Table>] extends [never]
  ? ResourceId
  : Table['_']['columns'][IdField<Table>]['_']['data']

type NewRow<Table extends PgTable> = DeepReadonly<Omit<Table['$inferInsert'], IdField<Table>>>

/** A new row is inferred as a constant, which keeps an enum's value but makes arrays readonly. */
type DeepReadonly<Value> = unknown extends Value
  ? Value
  : { readonly [Member in keyof Value]: DeepReadonly<Value[Member]> }

export interface LoadedResourceOptions<State extends object = object> {
  /** The resource's name. Its keys have the form `<name>:<id>`. */
  name: string
  /**
   * Returns the state of each id that exists. Lock the rows that you read if anything else may
   * write them.
   */
  load(tx: Transaction, ids: string[], jobs: LoadingJob[]): Promise<Map<string, State>>
  /** Writes the changed states, in the transaction that loaded them. */
  save(tx: Transaction, changed: Change<State>[]): Promise<unknown>
}

export type ResourceSource = TableResourceOptions | LoadedResourceOptions

type StateFor<Ids, State> = Ids extends readonly unknown[]
  ? { -readonly [Index in keyof Ids]: State }
  : State

export interface ResourceMutationOptions<
  State = object,
  InputSchema extends StandardSchemaV1 = StandardSchemaV1,
  Ids extends ResourceId | readonly ResourceId[] = ResourceId | readonly ResourceId[],
  Returned = unknown,
  ConstraintCode extends string = string,
  Events extends EventSchemas = never,
  Internal extends boolean = boolean,
> extends JobOptions<InputSchema, ConstraintCode, Events, Internal> {
  /**
   * Returns the id that the job changes, or an array of ids. `apply` then receives one state or an
   * array of states.
   */
  on(input: StandardSchemaV1.InferOutput<InputSchema>): Ids
  /**
   * Changes the state in place, synchronously. It returns, refuses and throws in the same way as
   * `run`.
   */
  apply(
    state: StateFor<Ids, State>,
    input: StandardSchemaV1.InferOutput<InputSchema>,
    context: ApplyContext<Events>,
  ): Returned
}

/** A resource, as `resource` returns it. */
export interface Resource<State> {
  /**
   * Defines a mutation of this resource. A job for an id that does not exist ends as the refusal
   * `not_found`, unless the resource has `create` and its table can hold that id.
   */
  mutation<
    InputSchema extends StandardSchemaV1,
    const Ids extends ResourceId | readonly ResourceId[],
    Returned,
    const ConstraintCode extends string = never,
    Events extends EventSchemas = never,
    const Internal extends boolean = false,
    const Scope extends DedupeScope = 'caller',
    Output extends StandardSchemaV1 = never,
    Rejects extends RefusalSchemas = never,
  >(
    options: ResourceMutationOptions<
      State,
      InputSchema,
      Ids,
      Returned,
      ConstraintCode,
      Events,
      Internal
    > & { dedupeScope?: Scope } & Declaring<'apply', Output, Rejects> &
      WithOnEnd<
        InputSchema,
        MutationOf<InputSchema, Returned, ConstraintCode, never, false, Output, Rejects, NotFound>
      >,
  ): MutationOf<
    InputSchema,
    Returned,
    ConstraintCode | DuplicateCode<NoInfer<Scope>>,
    Events,
    NoInfer<Internal>,
    NoInfer<Output>,
    NoInfer<Rejects>,
    NotFound
  >
}

type NotFound = Refusal<'not_found', { id: string }>

/** The members that a resource adds to a definition. */
export interface ResourceHandler {
  resource: ResourceSource
  /** Returns the ids as they are spelled in keys. */
  on(input: unknown): string | string[]
  apply(state: unknown, input: unknown, context: ApplyContext): unknown
}

export type ResourceDefinition = BaseDefinition & ResourceHandler & { effect?: never }

const name = z.string().regex(/^[^:]+$/, 'expected a name with no colon')
const aSyncFunction = functionSchema.refine(
  (value) => Object(value).constructor.name !== 'AsyncFunction',
  'must not be async. For queries, use mutation()',
)
const tableShape = {
  name,
  table: z.custom((value) => is(value, PgTable), 'expected a pgTable'),
  create: aSyncFunction.optional(),
}
const loadedShape = { name, load: functionSchema, save: functionSchema }

/**
 * Defines state that jobs change in memory. One transaction loads it, applies a whole backlog and
 * saves it once, which is what makes a hot key fast.
 */
export function resource<Table extends PgTable, const Row extends NewRow<Table> = NewRow<Table>>(
  options: TableResourceOptions<Table, Row>,
): Resource<Table['$inferSelect']>
/** Defines state that jobs change in memory, and that you load and save yourself. */
export function resource<State extends object>(
  options: LoadedResourceOptions<State>,
): Resource<State>
export function resource(source: ResourceSource): Resource<object> {
  checkOptions('resource()', 'table' in Object(source) ? tableShape : loadedShape, source)
  const idColumn = 'table' in source ? primaryKeyOf(source.table).column : undefined

  function toId(id: unknown): string {
    if (!['string', 'number', 'bigint'].includes(typeof id)) {
      checkIdIsPresent(id)
      throw new TypeError(`on() must return an id or an array of them, not ${typeof id}.`)
    }
    return idColumn ? canonicalId(idColumn, String(id)) : String(id)
  }

  return {
    mutation(options) {
      const shape = { ...jobOptionShape, on: functionSchema, apply: aSyncFunction }
      checkOptions(`${source.name}.mutation()`, shape, options)
      const on = (input: unknown): string | string[] => {
        const ids = options.on(input)
        return Array.isArray(ids) ? ids.map(toId) : toId(ids)
      }
      const key = (input: unknown): string | string[] => {
        const ids = on(input)
        return Array.isArray(ids) ? ids.map((id) => keyOf(source, id)) : keyOf(source, ids)
      }
      const { apply } = options as Pick<ResourceHandler, 'apply'>
      const common = withDefaults({
        ...(options as JobOptions & OnEndHandler),
        groupCommit: options.groupCommit ?? true,
      })
      return toMutation({
        ...common,
        resource: source,
        on,
        key,
        apply,
      } satisfies ResourceDefinition)
    },
  }
}

export function keyOf(source: ResourceSource, id: string): string {
  return `${source.name}:${id}`
}
