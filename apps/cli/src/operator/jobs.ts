import { printableLines } from '@inturn/common'
import {
  defaultPageSize,
  type JobDetail,
  type JobQuery,
  type JobSummary,
  jobFilterNames,
} from '@inturn/core'
import type { Action, Report } from './session.ts'
import { counted, facts, moreRemark, paragraphs, printableJson, shortened, table } from './text.ts'

export function jobTable(jobs: JobSummary[], time: 'ACCEPTED' | 'FAILED' = 'ACCEPTED'): string {
  const rows = jobs.map(
    ({ id, status, mutation, keys, acceptedAt, finishedAt, code, lastError }) => [
      id,
      status,
      mutation,
      keys.length > 1 ? `${keys[0]} +${keys.length - 1}` : keys[0],
      (time === 'FAILED' ? finishedAt : acceptedAt)?.replace(/\.\d+/, ''),
      shortened([code, lastError].filter(Boolean).join(': '), 60) || null,
    ],
  )
  return table([['ID', 'STATUS', 'MUTATION', 'KEY', time, 'ERROR'], ...rows])
}

export const listJobs: Action = async (session, _, options) => {
  const operator = await session.operator()
  const names = [...jobFilterNames, 'limit', 'cursor'] as const
  const query = Object.fromEntries(names.map((name) => [name, options[name]])) as JobQuery
  let { jobs, next } = await operator.jobs(query)
  // A search may return less than a page to keep each query quick, so fetch until the page is full.
  const wanted = Number(query.limit ?? defaultPageSize)
  while (next !== null && jobs.length < wanted) {
    const page = await operator.jobs({ ...query, cursor: next, limit: wanted - jobs.length })
    jobs = [...jobs, ...page.jobs]
    next = page.next
  }
  const report: Report<{ jobs: JobSummary[]; next: string | null }> = {
    value: { jobs, next },
    text: ({ jobs }) => (jobs.length > 0 ? jobTable(jobs) : ''),
    remark: jobs.length > 0 ? moreRemark(next) : 'No job matches.',
  }
  return report
}

export const showJob: Action = async (session, [id]) => {
  const operator = await session.operator()
  return { value: await operator.job(id as string), text: describeJob }
}

function describeJob(job: JobDetail): string {
  const json = (title: string, value: unknown): string => `${title}\n${printableJson(value)}`
  return paragraphs(
    facts({
      Job: job.id,
      Status: job.status,
      Mutation: `${job.mutation}, version ${job.version}`,
      Keys: job.keys.join(', '),
      Attempts: job.attempts,
      Accepted: job.acceptedAt,
      Due: job.dueAt,
      Expires: job.expiresAt,
      'Next attempt': job.nextAttemptAt,
      Finished: job.finishedAt,
      'Follows up': job.parentId,
      Retries: job.retryOf,
      'Retried as': job.retriedAs,
      Dismissed: job.failureState === 'dismissed' ? 'yes' : null,
    }),
    json('Caller', job.caller),
    job.forgotten ? 'Its data has been forgotten.' : json('Input', job.input),
    job.status === 'committed' && !job.forgotten && json('Result', job.result),
    job.error !== null && json('Error', job.error),
    ...describeErrors(job),
  )
}

function describeErrors({ errors, failure }: JobDetail): string[] {
  if (errors.length === 0) return failure ? [`Last failure\n${printableLines(failure)}`] : []
  return errors.flatMap(({ number, at, attempt, free, stack }, index) => {
    const missing = number - 1 - (errors[index - 1]?.number ?? 0)
    const cost = free ? ' (this run cost no attempt)' : ''
    return [
      ...(missing > 0 ? [`Not kept: ${counted(missing, 'error')}`] : []),
      `Attempt ${attempt} failed at ${at}${cost}\n${printableLines(stack)}`,
    ]
  })
}
