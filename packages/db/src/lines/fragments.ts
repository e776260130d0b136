import type { Connection } from '../connection/pool.ts'
import type { Statement } from '../connection/statements.ts'

// These SQL fragments are shared by the statements that read lines and keys.
//
// While another session holds a snapshot, as pg_dump does, Postgres keeps every row that inturn
// deletes and every old version of a row that it updates. The fragments let a statement skip those
// dead rows, so that its cost does not grow with the work that has been done since.

/**
 * Selects one row with the columns `settled` and `floor`, which `lineMarks` in schema.ts describes.
 */
export function lineMarks(sql: Connection): Statement {
  return sql`
    select coalesce(max(settled), 0) as settled, coalesce(max(floor), 0) as floor
    from (select * from inturn.line_marks order by settled desc limit 1) newest`
}

/**
 * Selects a key's row, if it has one. The newest version of a row is usually the last in the index,
 * so this scans backwards. An equality would let the planner drop the order and scan forwards.
 */
export function keyRow(sql: Connection, key: Statement): Statement {
  return sql`
    select ctid, * from inturn.keys where key >= ${key} and key <= ${key} order by key desc limit 1`
}

/**
 * Computes the sequence number from which a key's line must be read. The argument must not be the
 * unqualified column name `key`, which the subquery would take for its own column.
 */
export function lineStart(sql: Connection, key: Statement): Statement {
  return sql`
    greatest(
      (select floor from (${lineMarks(sql)}) marks),
      (select line_from from (${keyRow(sql, key)}) known))`
}

// The remaining fragments serve the reads that count and show lines. A row of a line is an orphan
// if its job was deleted by hand. It stays until a worker reaches it, and must not be shown as a
// job meanwhile.

/** A count leaves out the orphans among this many first rows. Each check costs an index probe. */
export const maxOrphanChecks = 100

/**
 * Selects the rows of one key's line, in order. `key` has the same restriction as in `lineStart`.
 */
export function rowsOfLine(sql: Connection, key: Statement): Statement {
  return sql`
    select seq, job_id from inturn.line
    where key = ${key} and seq >= ${lineStart(sql, key)} order by seq`
}

/**
 * A condition that always holds. Add it to every read of `line` by `seq + 0`. If the statistics say that
 * the table is empty, the planner would otherwise scan the whole primary key, which has the other columns.
 */
export function needsJobId(sql: Connection): Statement {
  return sql`num_nulls(job_id) <> 1`
}

/** Selects the rows of all lines from a sequence number on, in order. */
export function rowsOfAllLines(sql: Connection, fromSeq = 0): Statement {
  return sql`
    select key, seq, job_id from inturn.line
    where seq + 0 >= greatest(${fromSeq}::bigint, (select floor from (${lineMarks(sql)}) marks))
      and ${needsJobId(sql)}
    order by seq + 0`
}

/** Counts the jobs that are missing among the first of these rows. */
export function countOrphans(sql: Connection, rows: Statement): Statement {
  return sql`
    select count(distinct seq) from (${rows} limit ${maxOrphanChecks}) entry
    where (select true from inturn.jobs where id = entry.job_id) is null`
}

/**
 * Selects the first job of these rows that is not missing, and the time when it joined its lines.
 * The lateral join keeps the rows' order. Sorting them again could read them all.
 */
export function firstJob(sql: Connection, rows: Statement): Statement {
  return sql`
    select job.id, job.keys, coalesce(job.joined_at, job.accepted_at) as since
    from (${rows}) entry, lateral (select * from inturn.jobs where id = entry.job_id limit 1) job
    limit 1`
}
