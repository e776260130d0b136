import { findJobs, storedStatuses } from '../operations/list-jobs.ts'
import { runPinned } from '../planner.ts'
import type { Pool } from '../pool.ts'

export type Subject = { caller: string } | { key: string }

const rowsPerRead = 2_000

/** The ids of a subject's jobs and repeats, by the page. One that falls due meanwhile may come twice. */
export function jobsOf(pool: Pool, subject: Subject): AsyncIterable<string[]> {
  return 'key' in subject ? jobsOfKey(pool, subject.key) : jobsOfCaller(pool, subject.caller)
}

// No index has the caller, since every job would pay for it. So this reads all jobs, by id, which
// none of them changes.
async function* jobsOfCaller(pool: Pool, caller: string): AsyncIterable<string[]> {
  for (let after = '00000000-0000-0000-0000-000000000000'; ; ) {
    const [page]: { last: string; ids: string[] }[] = await runPinned(
      pool,
      pool<{ last: string; ids: string[] }[]>`
        with page as materialized (
          select id, caller_id from inturn.jobs where id > ${after}::uuid order by id limit ${rowsPerRead}
        )
        select id as last, to_json(array(select id from page where caller_id = ${caller})) as ids
        from page order by id desc limit 1`,
    )
    if (!page) return
    yield page.ids
    after = page.last
  }
}

async function* jobsOfKey(pool: Pool, key: string): AsyncIterable<string[]> {
  const search = { key, statuses: [...storedStatuses, 'repeat'], limit: rowsPerRead }
  let passed = 0
  // A delayed job draws a new number as it falls due, and so may get behind the first pass.
  for (let pass = 1; pass <= 2; pass++) {
    const floor = passed
    for (let before = Number.MAX_SAFE_INTEGER; before > floor; ) {
      const found = await findJobs(pool, { ...search, before })
      yield found.filter(({ seq }) => seq > floor).map(({ id }) => id as string)
      passed = Math.max(passed, found[0]?.seq ?? 0)
      before = found.at(-1)?.seq ?? 0
    }
  }
}
