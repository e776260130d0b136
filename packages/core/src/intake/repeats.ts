import { isDeepStrictEqual } from 'node:util'
import {
  findInputConflicts,
  type NewJob,
  type OriginalInput,
  type Pool,
  readConflictingInput,
} from '@inturn/db'
import { type App, findDefinition } from '../definitions/app.ts'
import { encodeInput, parseInput } from '../jobs/encoding.ts'

// Compares a `dedupeBy` repeat with its original job. The sender of a webhook may add a field, such
// as a delivery number, each time it sends the webhook. So two inputs count as the same if they are
// equal after the schema has parsed them.

export async function hasSameParsedInput(
  app: App,
  job: NewJob,
  original: OriginalInput | undefined,
): Promise<boolean> {
  const definition = findDefinition(app, job.mutation)
  if (!definition?.dedupeBy || !original?.inputJson) return false
  try {
    const { input, version, upgrade } = definition
    const originalJson =
      original.version < version
        ? encodeInput(await upgrade?.(JSON.parse(original.inputJson), original.version))
        : original.inputJson
    const parsed = await Promise.all(
      [originalJson, job.inputJson].map((it) => parseInput(input, it)),
    )
    return isDeepStrictEqual(parsed[0], parsed[1])
  } catch {
    // Input that no longer fits the schema counts as different.
    return false
  }
}

/**
 * If a follow-up has the same parsed input as its original job, this gives it the original's
 * fingerprint, because the commit compares fingerprints.
 */
export async function matchRepeats(app: App, pool: Pool, followUps: NewJob[]): Promise<void> {
  const withDedupeBy = followUps.filter(({ mutation }) => findDefinition(app, mutation)?.dedupeBy)
  for (const job of withDedupeBy.length > 0 ? await findInputConflicts(pool, withDedupeBy) : []) {
    const original = await readConflictingInput(pool, job)
    if (original && (await hasSameParsedInput(app, job, original)))
      job.fingerprint = original.fingerprint
  }
}
