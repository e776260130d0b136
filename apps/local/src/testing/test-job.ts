import type { Job, Json } from '@inturn/client'
import { toJobView } from '@inturn/core'
import type { InspectedJob } from '@inturn/db'

/** A job as its caller sees it, plus the fields that only operators can normally see. */
export type TestJob = Job & {
  input: Json
  /** The message and stack of the last attempt that failed. */
  failure?: string
}

export function testJobOf(job: InspectedJob): TestJob {
  const { inputJson, failure } = job
  return { ...toJobView(job), input: JSON.parse(inputJson), ...(failure && { failure }) }
}
