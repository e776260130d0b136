import type { Statement } from './planner.ts'
import type { Connection } from './pool.ts'

/*
 * While another session holds a snapshot, as pg_dump does, Postgres keeps every row that inturn
 * deletes and every old version of a row that it updates. These fragments let a statement step over
 * them, so that its cost does not grow with the work that has been done since.
 */

/** Gives one row with the columns `settled` and `floor`, which migration 5 describes. */
export function lineMarks(sql: Connection): Statement {
  return sql`
    select coalesce(max(settled), 0) as settled, coalesce(max(floor), 0) as floor
    from (select * from inturn.line_marks order by settled desc limit 1) newest`
}

/**
 * Gives a key's row, if it has one. The newest version of a row is usually the last in the index,
 * so this scans backwards. An equality would let the planner drop the order and scan forwards.
 */
export function keyRow(sql: Connection, key: Statement): Statement {
  return sql`
    select ctid, * from inturn.keys where key >= ${key} and key <= ${key} order by key desc limit 1`
}

/** The sequence number from which a key's line must be read. `key` must not be a bare `key`. */
export function lineStart(sql: Connection, key: Statement): Statement {
  return sql`
    greatest(
      (select floor from (${lineMarks(sql)}) marks),
      (select line_from from (${keyRow(sql, key)}) known))`
}
