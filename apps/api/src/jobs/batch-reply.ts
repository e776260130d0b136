import { type Problem, ProblemError } from '@inturn/client'
import { type AcceptedInBatch, largeOutcomesPerRead } from '@inturn/core'
import type { Hold } from '../limits/budget.ts'

/** A small batch of repeats can ask for a thousand results of 256 KiB each. */
export const maxReplyBytes: number = 16 * 1024 * 1024

/**
 * The JSON that answers a batch. A new job is always in it, since its sender must learn of it. What
 * can be asked for again is left out once there is no room: a large outcome, or a list of fields.
 */
export async function batchReply(
  answers: (AcceptedInBatch | Error)[],
  hold: Hold,
  problemFor: (error: unknown) => Problem,
): Promise<{ json: string; isComplete: boolean }> {
  let bytes = 0
  let isComplete = true

  function fits(json: string): boolean {
    const size = Buffer.byteLength(json)
    if (bytes + size > maxReplyBytes || !hold.tryAdd(size)) return false
    bytes += size
    return true
  }

  function encodeProblem(error: unknown): string {
    const problem = problemFor(error)
    const json = JSON.stringify(problem)
    return fits(json) ? json : JSON.stringify({ ...problem, errors: undefined })
  }

  async function encodeLarge({ job, readInFull }: AcceptedInBatch): Promise<string> {
    try {
      const json = isComplete && JSON.stringify(await readInFull?.())
      if (json && fits(json)) return json
      throw leftOut(job.id)
    } catch (error) {
      isComplete = false
      return encodeProblem(error)
    }
  }

  const large: [at: number, answer: AcceptedInBatch][] = []
  const items = answers.map((answer, at) => {
    if (answer instanceof Error) return encodeProblem(answer)
    if (answer.readInFull) large.push([at, answer])
    return answer.readInFull ? '' : JSON.stringify(answer.job)
  })
  while (large.length > 0) {
    await Promise.all(
      large.splice(0, largeOutcomesPerRead).map(async ([at, answer]) => {
        items[at] = await encodeLarge(answer)
      }),
    )
  }
  return { json: `{"jobs":[${items.join(',')}]}`, isComplete }
}

function leftOut(id: string): ProblemError {
  const detail = `This repeats the job ${id}, whose outcome does not fit in this reply. Read that job, or send this item again in a smaller batch.`
  return new ProblemError('overloaded', detail)
}
