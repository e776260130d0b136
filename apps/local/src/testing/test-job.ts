import type { Job, Json } from '#client'
import { viewOf } from '#core'
import type { InspectedJob } from '#db'

/** A job as its caller sees it, and what only operators do. */
export type TestJob = Job & {
  input: Json
  /** The message and stack of the last attempt that failed. */
  failure?: string
}

export function testJobOf(job: InspectedJob): TestJob {
  const { inputJson, failure } = job
  return { ...viewOf(job), input: JSON.parse(inputJson), ...(failure && { failure }) }
}
