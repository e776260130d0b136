import { type JobSummary, ProblemError } from '@inturn/core'
import { actionButton } from './forms.ts'
import type { Content } from './html.ts'
import type { Links } from './links.ts'
import type { Action } from './page.ts'

/** Renders the button for a job that is delayed or backing off, and nothing for any other. */
export function runNowButton(job: JobSummary, links: Links): Content {
  const until = job.dueAt ?? job.nextAttemptAt
  if (!until || Date.parse(until) <= Date.now()) return false
  return actionButton(links, { action: 'run-now', query: { job: job.id, until }, label: 'Run now' })
}

export const runNow: Action = async ({ operator, actor, query: { job: id = '', until } }) => {
  try {
    const { mutation } = await operator.runNow(id, { until }, actor)
    return { done: `The ${mutation} job ${id} runs as soon as it is first in line.` }
  } catch (error) {
    if (!(error instanceof ProblemError && error.code === 'too_late')) throw error
    return { done: error.message }
  }
}
