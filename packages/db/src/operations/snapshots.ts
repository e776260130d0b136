// An old snapshot keeps Postgres from removing dead rows, which slows inturn's tables down. This
// file finds who holds one, so that an operator can be told.

import type { Pool } from '../connection/pool.ts'
import { runPinned, type Statement } from '../connection/statements.ts'

/** Something that keeps Postgres from removing the dead rows of this database. */
export interface SnapshotHolder {
  kind: 'backend' | 'prepared_transaction' | 'replication_slot'
  /** Only a backend has a process id. */
  pid: number | null
  /** A backend's `application_name`, or the name of the prepared transaction or the slot. */
  name: string
  user: string | null
  database: string | null
  /** This is null if Postgres hides the state from this role. */
  state: string | null
  /** Whole seconds since its transaction began, or since this process first saw it. */
  seconds: number
  /** Whether Postgres hid the transaction's start, so that it may be older than `seconds`. */
  mayBeOlder: boolean
  /** How many transactions have begun to write since its snapshot. */
  transactions: number
}

interface HolderRow extends Omit<SnapshotHolder, 'seconds' | 'mayBeOlder'> {
  /** This stays the same for as long as the same snapshot or transaction is held. */
  identity: string
  seconds: number | null
}

/**
 * Selects whatever holds a snapshot. A transaction that has written counts in any database of the
 * server, because every new snapshot reaches back to it. A standby's feedback shows as a backend
 * without a database, or as a replication slot.
 */
export function snapshotHolders(sql: Pool): Statement {
  return sql`
    select 'backend' as kind, pid, coalesce(application_name, '') as name, usename::text as "user",
      datname::text as database, state, xact_start as since, backend_xid is not null as has_written,
      coalesce(backend_xid, backend_xmin) as xid,
      greatest(age(coalesce(backend_xid, backend_xmin)), age(coalesce(backend_xmin, backend_xid)))
        as transactions
    from pg_stat_activity
    where pid <> pg_backend_pid() and pid not in (select pid from pg_stat_progress_vacuum)
      and (backend_xid is not null or backend_xmin is not null
        and (datname = current_database() or datname is null and age(backend_xmin) > 0))
    union all
    select 'prepared_transaction', null, gid, owner, database, null, prepared, true, transaction,
      age(transaction)
    from pg_prepared_xacts
    union all
    select 'replication_slot', null, slot_name, null, null, null, null, false, xmin, age(xmin)
    from pg_replication_slots where xmin is not null and age(xmin) > 0`
}

/**
 * Finds what holds snapshots. Postgres hides when another role's transaction began, unless this
 * role has pg_read_all_stats, so this remembers when it first saw each one.
 */
export class SnapshotMonitor {
  #firstSeenAt = new Map<string, number>()

  /** Returns the holders, oldest first. */
  async read(sql: Pool): Promise<SnapshotHolder[]> {
    const rows = await runPinned(
      sql,
      sql<HolderRow[]>`
        select kind, pid, name, "user", database, state, transactions,
          date_part('epoch', clock_timestamp() - since) as seconds,
          concat_ws(' ', kind, coalesce(pid::text, name), xid, virtualxid) as identity
        from (${snapshotHolders(sql)}) holder
        -- Without writes, one backend's transactions all have the same xmin. This tells them apart.
        left join (
          select pid, virtualxid from pg_locks where virtualxid = virtualtransaction
        ) own using (pid)
        order by has_written desc, transactions desc`,
    )
    const now = performance.now()
    const seenAt = (identity: string): number => this.#firstSeenAt.get(identity) ?? now
    this.#firstSeenAt = new Map(rows.map(({ identity }) => [identity, seenAt(identity)]))
    return rows
      .map(({ identity, seconds, ...holder }) => ({
        ...holder,
        seconds: Math.max(0, Math.floor(seconds ?? (now - seenAt(identity)) / 1_000)),
        mayBeOlder: seconds === null,
      }))
      .sort((a, b) => b.seconds - a.seconds)
  }
}
