// `schedule` and `unschedule` only append a row to `schedule_changes`, which the timers then apply.
// If they wrote the schedule's own row, a transaction that lasts longer than the schedule's interval
// would always conflict with the timers, and a user's open transaction would block them.

import { sql as drizzleSql, type SQL } from 'drizzle-orm'
import type { Connection, Pool } from '../connection/pool.ts'
import { asText, runPinned, type Statement } from '../connection/statements.ts'
import type { UserTransaction } from '../jobs/user-transaction.ts'

export type Recurrence = { cron: string; timeZone: string } | { everyMs: number }

/** What a schedule runs, and when. It is stored as JSON, so its members may not be renamed. */
export interface ScheduleDefinition {
  recurrence: Recurrence
  missed: 'all' | 'latest'
  mutation: string
  /** The version that the mutation had when the schedule was defined. */
  version: number
  inputJson: string
  callerId: string
  callerJson: string
  /** The keys that the input named when it was last parsed. Each tick computes them again. */
  keys: string[]
  /** A hash of the definition. Only a static schedule, which `defineApp` declares, has one. */
  hash?: string
}

export interface ScheduleChange {
  id: string
  /** Null removes the schedule. */
  definition: ScheduleDefinition | null
}

export async function appendChange(sql: Pool, change: ScheduleChange): Promise<void> {
  await runPinned(sql, appendChanges(sql, [change]))
}

export async function appendChangeIn(tx: UserTransaction, change: ScheduleChange): Promise<void> {
  await tx.execute(buildAppend<SQL>(drizzleSql, [change]))
}

/** Returns the statement that stores the changes in array order. */
export function appendChanges(sql: Connection, changes: readonly ScheduleChange[]): Statement {
  return buildAppend((text, json) => sql(text, asText(sql, json)), changes)
}

function buildAppend<Built>(
  sql: (text: TemplateStringsArray, json: string) => Built,
  changes: readonly ScheduleChange[],
): Built {
  return sql`
    insert into inturn.schedule_changes (id, seq, definition, changed_at)
    select id, nextval('inturn.job_seq'), definition, inturn.schedule_clock()
    from json_to_recordset(${JSON.stringify(changes)}::text::json) as change(id text, definition json)
    where (select inturn.check_job_seq())`
}
