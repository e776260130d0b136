import type { Pool } from '../connection/pool.ts'
import { arrayLiteral, type Statement } from '../connection/statements.ts'

// These statements run before and after a handler's own, on the same connection. JobTransaction
// decides when to send them.

export const isolationLevels = ['read committed', 'repeatable read', 'serializable'] as const
export type Isolation = (typeof isolationLevels)[number]

/** A worker's hold on the keys of one transaction. */
export interface Claim {
  keys: readonly string[]
  fence: number
  /** No row of these keys' lines has, or will ever have, a lower sequence number. */
  lineFrom: number
}

export function beginAndClaim(sql: Pool, isolation: Isolation, claim: Claim): Statement[] {
  const { keys, fence, lineFrom } = claim
  return [
    begin[isolation](sql),
    keys.length === 1
      ? sql`select inturn.claim_key(${keys[0] as string}, ${fence}, ${lineFrom})`
      : sql`select inturn.claim_keys(${arrayLiteral(keys)}::text::text[], ${fence}, ${lineFrom})`,
  ]
}

const begin: Record<Isolation, (sql: Pool) => Statement> = {
  'read committed': (sql) => sql`begin isolation level read committed`,
  'repeatable read': (sql) => sql`begin isolation level repeatable read`,
  serializable: (sql) => sql`begin isolation level serializable`,
}

/** Selects the constraints that start out deferred, as a list for SET CONSTRAINTS. */
export function listDeferredConstraints(sql: Pool): Statement {
  return sql`
    select string_agg(distinct format('%s.%I', connamespace::regnamespace, conname), ', ') as list
    from pg_constraint
    where condeferred and has_schema_privilege(connamespace, 'usage')
      and not pg_is_other_temp_schema(connamespace)`
}

/**
 * Ends a handler's use of the connection. The first statement runs its deferred checks while its
 * role and settings still apply. The second needs no privileges, since the role may have none.
 * `deferred` is null if no other handler follows, and the plans are then pinned for inturn's statements.
 */
export function cleanUpAfterHandler(
  sql: Pool,
  fence: number,
  deferred: string | null,
): Statement[] {
  const [names, settings] = startupSettingsOf(sql)
  return [
    sql`set constraints all immediate`,
    sql`select pg_catalog.set_config('session_authorization', null, false),
      pg_catalog.set_config('role', null, false), pg_catalog.set_config('statement_timeout', null, false)`,
    sql`select inturn.reset_session(
      ${fence}, ${names}::text::text[], ${settings}::text::text[], ${deferred})`,
  ]
}

/** Drops what a handler made with PREPARE. It is slow, and is sent only if a query held that word. */
export function dropPreparedStatements(sql: Pool): Statement {
  return sql`
    do $$ declare made text; begin
      for made in select name from pg_prepared_statements where from_sql loop
        execute format('deallocate %I', made);
      end loop;
    end $$`
}

/** PgBouncer applies these with SET when it lends a connection, so RESET ALL would lose them. */
const settingsOfPoolers =
  /^(application_name|datestyle|intervalstyle|timezone|search_path|standard_conforming_strings)$/i

const startupSettings = new WeakMap<Pool, [names: string, settings: string]>()

function startupSettingsOf(pool: Pool): [names: string, settings: string] {
  let known = startupSettings.get(pool)
  if (known) return known
  const { connection } = pool.options
  const names = Object.keys(connection).filter((name) => settingsOfPoolers.test(name))
  known = [arrayLiteral(names), arrayLiteral(names.map((name) => connection[name]))]
  startupSettings.set(pool, known)
  return known
}

/** What the server is doing for the transaction that holds a claim. */
export type BackendState = 'working' | 'waiting for its client' | 'gone'

function holderOf(pool: Pool, { keys }: Claim): Statement {
  return pool`
    select pid, application_name, state = 'active' and wait_event is distinct from 'ClientRead' as working
    from pg_locks held join pg_stat_activity using (pid)
    where locktype = 'advisory' and granted and objsubid = 1 and datname = current_database()
      and (classid::bigint << 32 | objid::bigint) = hashtextextended(${keys[0] as string}, 4711)`
}

/**
 * Reads what the claim's backend is doing. If it waits for another holder of its keys, it counts as
 * working.
 */
export async function readBackendState(pool: Pool, claim: Claim): Promise<BackendState> {
  const [holder] = await pool`${holderOf(pool, claim)}`
  if (!holder) return 'gone'
  const isOurs = holder.application_name === `inturn fence ${claim.fence}`
  return holder.working || !isOurs ? 'working' : 'waiting for its client'
}

/** Ends the backend of a transaction whose connection was lost, and returns what it was doing. */
export async function endBackend(pool: Pool, claim: Claim): Promise<BackendState> {
  const [holder] = await pool`
    select working, pg_terminate_backend(pid) from (${holderOf(pool, claim)}) holder
    where application_name = ${`inturn fence ${claim.fence}`}`
  if (!holder) return 'gone'
  return holder.working ? 'working' : 'waiting for its client'
}
