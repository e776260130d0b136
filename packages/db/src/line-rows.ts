import { lineMarks, lineStart } from './line-marks.ts'
import type { Statement } from './planner.ts'
import type { Connection } from './pool.ts'

/*
 * Fragments for the reads that count and show lines. A row of a line is an orphan if its job was
 * deleted by hand. It stays until a worker reaches it, and should not be shown as a job meanwhile.
 */

/** A count leaves out the orphans among this many first rows. Each check costs an index probe. */
const maxOrphanChecks = 100

/** The rows of one key's line, in order. `key` must not be a bare `key`. */
export function rowsOfLine(sql: Connection, key: Statement): Statement {
  return sql`
    select seq, job_id from inturn.line
    where key = ${key} and seq >= ${lineStart(sql, key)} order by seq`
}

/**
 * The rows of all lines from a sequence number on, in order. The caller must use `job_id`, or the
 * planner may prefer to scan the whole primary key, which holds the other two columns.
 */
export function rowsOfAllLines(sql: Connection, fromSeq = 0): Statement {
  return sql`
    select key, seq, job_id from inturn.line
    where seq + 0 >= greatest(${fromSeq}::bigint, (select floor from (${lineMarks(sql)}) marks))
    order by seq + 0`
}

/** Counts the jobs that are missing among the first of these rows. */
export function countOrphans(sql: Connection, rows: Statement): Statement {
  return sql`
    select count(distinct seq) from (${rows} limit ${maxOrphanChecks}) place
    where (select true from inturn.jobs where id = place.job_id) is null`
}

/**
 * Gives the first job of these rows that is not missing, and the time when it joined its lines.
 * The lateral join keeps their order. Sorting them again could read them all.
 */
export function firstJob(sql: Connection, rows: Statement): Statement {
  return sql`
    select job.id, job.keys, coalesce(job.joined_at, job.accepted_at) as since
    from (${rows}) place, lateral (select * from inturn.jobs where id = place.job_id limit 1) job
    limit 1`
}
