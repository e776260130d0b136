// Turns an operator's filter into a search that Postgres can run. An idempotency key is not stored,
// so it is found through the ids that a submit derives from it.

import { ProblemError } from '@inturn/client'
import {
  idsStartingWith,
  type JobSearch,
  jobsOfWindows,
  listMutations,
  maxIdMatches,
  type Pool,
} from '@inturn/db'
import { anonymous } from '../jobs/encoding.ts'
import { keyedJobId, sharedWindowId } from '../jobs/identity.ts'
import { normalKey } from '../jobs/keys.ts'
import type { CheckedJobFilter } from './queries.ts'

/** Throws a ProblemError if too many jobs have ids that start with `filter.id`. */
export async function resolveFilter(
  pool: Pool,
  { id, idempotencyKey, keyPrefix, ...rest }: CheckedJobFilter,
): Promise<Omit<JobSearch, 'limit' | 'before'>> {
  // Every job also has the normal forms of its keys.
  const filter = { ...rest, keyPrefix: keyPrefix && normalKey(keyPrefix) }
  const withId = id === undefined ? undefined : await idsWithPrefix(pool, id)
  if (idempotencyKey === undefined) return { ...filter, ids: withId }

  const { caller = anonymous.id, ...others } = filter
  const mutations = filter.mutation === undefined ? await listMutations(pool) : [filter.mutation]
  const windowIds = mutations.map((mutation) => sharedWindowId(mutation, idempotencyKey))
  const ids = [
    ...mutations.map((mutation) => keyedJobId(caller, mutation, idempotencyKey)),
    ...(await jobsOfWindows(pool, windowIds)),
  ]
  // The caller is no longer a filter, because its submit may repeat another caller's job.
  return { ...others, ids: ids.filter((it) => withId?.includes(it) ?? true) }
}

async function idsWithPrefix(pool: Pool, id: string): Promise<string[]> {
  const ids = await idsStartingWith(pool, id.replaceAll('-', ''))
  if (ids) return ids
  const message = `More than ${maxIdMatches} job ids start with ${id}. Give more of the id.`
  throw new ProblemError('invalid_request', message, { errors: [{ field: 'id', message }] })
}
