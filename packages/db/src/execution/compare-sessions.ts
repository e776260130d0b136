// A query that was meant for another pool's connection may run on the job's only if both lead to the
// same database, and only with that pool's role and settings. These statements find those out.

import type { SessionSettings } from './shared-transaction.ts'

export interface SessionDescription {
  /** It tells databases apart, including a copy or a standby of the same name. */
  id: string
  database: string
  role: string
  /** Whether the session may switch to the role that the statement was asked about. */
  mayTakeRole: boolean
  settings: SessionSettings
}

const describe = (role: string, value: string): string => `
  select json_build_object(
    'id', (select extract(epoch from pg_postmaster_start_time()) || ' ' || oid
      from pg_database where datname = current_database()),
    'database', current_database(),
    'role', ${role},
    'mayTakeRole', (select pg_has_role(session_user, oid, 'member') from pg_roles where rolname = $1),
    'settings', (select json_object_agg(name, value) from (
      select name, ${value} as value from pg_settings where context = 'user'
      union all
      select name, current_setting(name, true) from unnest($2::text[]) name) known
      where value is not null))::text`

/**
 * Each of these selects a SessionDescription as JSON text. They take a role, and the names of custom
 * settings, which Postgres does not list. A job's session is described as it was before the job.
 */
export const describePoolSession: string = describe('current_user', 'setting')
export const describeJobSession: string = describe('session_user', 'reset_val')

/** These belong to the job's transaction or to its driver, or cannot change in a transaction. */
const settingsOfTheJob =
  /^(application_name|client_encoding|standard_conforming_strings|temp_buffers|(default_)?transaction_\w+|idle_\w+|tcp_\w+)$/

/** Returns the settings that make the job's session act like the pool's. */
export function settingsToApply(
  pool: SessionDescription,
  job: SessionDescription,
): SessionSettings {
  const differing = Object.entries(pool.settings).filter(
    ([name, value]) => value !== job.settings[name] && !settingsOfTheJob.test(name),
  )
  return { ...Object.fromEntries(differing), ...(pool.role !== job.role && { role: pool.role }) }
}
