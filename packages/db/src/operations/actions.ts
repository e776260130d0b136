// The record of what operators have done. An action is recorded in its own transaction, and only if
// it changed something, so that a repeated request leaves one entry.

import { and, desc, eq, lt } from 'drizzle-orm'
import type { Pool } from '../connection/pool.ts'
import { runQuery } from '../connection/query-builder.ts'
import { asText, runAllPinned, type Statement } from '../connection/statements.ts'
import type { ForgetSubject } from '../retention/forget.ts'
import { actions } from '../schema.ts'

/** The part before the dot says what the action's `target` names. */
export const actionNames = [
  'job.retry',
  'job.cancel',
  'job.run',
  'key.pause',
  'key.resume',
  'mutation.pause',
  'mutation.resume',
  'schedule.pause',
  'schedule.resume',
  'schedule.run',
  'schedule.remove',
  'bulk.retry',
  'bulk.cancel',
  'bulk.stop',
  'failures.dismiss',
  'failures.restore',
  'forget.caller',
  'forget.key',
] as const

export type ActionName = (typeof actionNames)[number]

export const actionChannels = ['console', 'api', 'board', 'command', 'code'] as const

/** Who acts, and through what. `user` is the name that the operator gave, which nothing verifies. */
export interface Actor {
  via: (typeof actionChannels)[number]
  user: string | null
}

/** The actor of a call that names none, such as one from `inturn/testing`. */
export const byCode: Actor = { via: 'code', user: null }

export interface ActionDetail {
  /** How many jobs the action was for. */
  count?: number | undefined
  /** The filter that chose those jobs. It is null once a value in it has been forgotten. */
  filter?: Record<string, string | undefined> | null | undefined
  /** Whether a schedule was resumed without its overdue ticks. */
  skipMissed?: boolean | undefined
}

export interface NewAction {
  name: ActionName
  target: string | null
  detail?: ActionDetail | undefined
  by: Actor
}

export interface StoredAction extends Actor {
  id: number
  at: Date
  name: ActionName
  target: string | null
  detail: ActionDetail
}

/** The record keeps this many actions, and none for longer than `maxActionAgeDays`. */
export const maxActions = 10_000
export const maxActionAgeDays = 90

/**
 * Returns the statement that records an action. With `change`, the statement runs that query first,
 * returns its rows, and records the action only if there is any.
 */
export function recordAction<Row extends object = object>(
  sql: Pool,
  { name, target, detail = {}, by }: NewAction,
  change: Statement = sql`select`,
): Statement<Row> {
  const action = JSON.stringify({ name, target, detail, ...by })
  return sql<Row[]>`
    with changed as (${change}), recorded as (
      insert into inturn.actions (name, target, detail, via, user_name)
      select * from json_to_record(${asText(sql, action)}::json)
        as given(name text, target text, detail jsonb, via text, "user" text)
      where exists (select from changed)
      returning id
    ), trimmed as (
      delete from inturn.actions where id = any(array(
        select id from inturn.actions
        where id <= (select id from recorded) - ${asText(sql, maxActions)}::int for update skip locked))
    )
    select * from changed`
}

/** Lists actions newest first, from below the id `before`. */
export async function listActions(
  pool: Pool,
  page: {
    name?: ActionName | undefined
    target?: string | undefined
    before?: number | undefined
    limit: number
  },
): Promise<StoredAction[]> {
  const { name, target, before = Number.MAX_SAFE_INTEGER, limit } = page
  const rows = await runQuery(pool, (db) =>
    db
      .select()
      .from(actions)
      .where(
        and(
          lt(actions.id, before),
          name && eq(actions.name, name),
          target === undefined ? undefined : eq(actions.target, target),
        ),
      )
      .orderBy(desc(actions.id))
      .limit(limit),
  )
  return rows as StoredAction[]
}

export function pruneActions(sql: Pool): Statement {
  return sql`
    delete from inturn.actions where id = any(array(
      select id from inturn.actions
      where at < now() - ${asText(sql, maxActionAgeDays)}::int * interval '1 day' for update skip locked))`
}

/**
 * Erases a caller's id or a key from the record and from the filters of bulk runs, and records that
 * it was forgotten, without saying which it was.
 */
export async function forgetInActions(
  sql: Pool,
  subject: ForgetSubject,
  { count, by }: { count: number; by: Actor },
): Promise<void> {
  const [kind, text] =
    'key' in subject ? (['key', subject.key] as const) : (['caller', subject.caller] as const)
  const namesSubject = (filter: Statement): Statement => sql`
    ${asText(sql, text)} in (${filter} ->> ${asText(sql, kind)}, ${filter} ->> 'keyPrefix')`
  await runAllPinned(sql, [
    // A count cannot go on without its filter.
    sql`
      update inturn.bulk_runs
      set filter = null, status = case status when 'counting' then 'stopped' else status end
      where ${namesSubject(sql`filter`)}`,
    sql`
      update inturn.actions set detail = detail || '{"filter": null}'
      where ${namesSubject(sql`detail -> 'filter'`)}`,
    sql`
      update inturn.actions set target = null
      where target = ${asText(sql, text)} and split_part(name, '.', 1) in ('key', 'schedule')`,
    recordAction(sql, { name: `forget.${kind}`, target: null, detail: { count }, by }),
  ])
}
