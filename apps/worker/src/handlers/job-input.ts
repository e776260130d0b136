import { ProblemError } from '#client'
import { type App, canonicalKey, type Definition, encodeInput, parseInput } from '#core'
import type { PlacedJob } from '#db'

/** A job's input as today's handler expects it. Throws a ProblemError if it has none. */
export function inputOf(app: App, job: PlacedJob, definition: Definition): Promise<unknown> {
  return job.version < definition.version
    ? upgraded(app, job, definition)
    : parseInput(definition.input, job.inputJson)
}

async function upgraded(app: App, job: PlacedJob, definition: Definition): Promise<unknown> {
  const raw = await definition.upgrade?.(JSON.parse(job.inputJson), job.version)
  const input = await parseInput(definition.input, encodeInput(raw))
  if (definition.effect?.keyless) return input
  // The job stands in the lines of the keys that it was accepted with, and only those are leased.
  const isHeld = (key: string): boolean =>
    job.keys.includes(key) || job.keys.includes(canonicalKey(app, key))
  if ([definition.key(input)].flat().every(isHeld)) return input
  throw new ProblemError(
    'invalid_input',
    `Upgraded from version ${job.version}, the input names a key that the job was not accepted with.`,
  )
}
