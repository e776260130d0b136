import { isDeepStrictEqual } from 'node:util'
import { type FirstInput, type NewJob, type Pool, readOtherInput, withOtherInput } from '@inturn/db'
import { type App, findDefinition } from '../definitions/app.ts'
import { encodeInput, parseInput } from './input.ts'

// The sender of a webhook may add a field, such as the number of the delivery, each time it sends it.
// So the input of a `dedupeBy` repeat counts as the same if it is once the schema has parsed it.

export async function parsesAlike(
  app: App,
  job: NewJob,
  first: FirstInput | undefined,
): Promise<boolean> {
  const definition = findDefinition(app, job.mutation)
  if (!definition?.dedupeBy || !first?.inputJson) return false
  try {
    const { input, version, upgrade } = definition
    const firstJson =
      first.version < version
        ? encodeInput(await upgrade?.(JSON.parse(first.inputJson), first.version))
        : first.inputJson
    const parsed = await Promise.all([firstJson, job.inputJson].map((it) => parseInput(input, it)))
    return isDeepStrictEqual(parsed[0], parsed[1])
  } catch {
    // Input that no longer fits the schema is other input.
    return false
  }
}

/** Gives each follow-up that repeats a job in this way that job's fingerprint, which the commit compares. */
export async function matchRepeats(app: App, pool: Pool, followUps: NewJob[]): Promise<void> {
  const natural = followUps.filter(({ mutation }) => findDefinition(app, mutation)?.dedupeBy)
  for (const job of natural.length > 0 ? await withOtherInput(pool, natural) : []) {
    const first = await readOtherInput(pool, job)
    if (first && (await parsesAlike(app, job, first))) job.fingerprint = first.fingerprint
  }
}
