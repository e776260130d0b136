import {
  defaultPageSize,
  type JobDetail,
  type JobQuery,
  type JobSummary,
  ProblemError,
} from '#core'
import { exitCodes } from './exit-codes.ts'
import { type Action, type Report, wrongUsage } from './session.ts'
import {
  counted,
  facts,
  moreRemark,
  paragraphs,
  printable,
  printableJson,
  printableLines,
  shortened,
  table,
} from './text.ts'

export function jobTable(jobs: JobSummary[]): string {
  const rows = jobs.map(({ id, status, mutation, keys, acceptedAt, code, lastError }) => [
    id,
    status,
    mutation,
    keys.length > 1 ? `${keys[0]} +${keys.length - 1}` : keys[0],
    acceptedAt.replace(/\.\d+/, ''),
    shortened([code, lastError].filter(Boolean).join(': '), 60) || null,
  ])
  return table([['ID', 'STATUS', 'MUTATION', 'KEY', 'ACCEPTED', 'ERROR'], ...rows])
}

export const listJobs: Action = async (session, _, { status, mutation, key, limit, cursor }) => {
  const operator = await session.operator()
  const query = { status, mutation, key, limit, cursor } as JobQuery
  let { jobs, next } = await operator.jobs(query)
  // A search may stop short of a page, so that each of its reads stays quick.
  const wanted = Number(limit ?? defaultPageSize)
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
    }),
    json('Caller', job.caller),
    job.forgotten ? 'Its data has been forgotten.' : json('Input', job.input),
    job.status === 'committed' && !job.forgotten && json('Result', job.result),
    job.error !== null && json('Error', job.error),
    job.failure && `Last failure\n${printableLines(job.failure)}`,
  )
}

interface Refused {
  id: string
  code: string
  message: string
}

interface Retried {
  id: string
  retriedAs: string
  /** It had been retried before, and nothing was sent now. */
  duplicate: boolean
}

export const retryJobs: Action = async (session, given, { mutation, key, all, status }) => {
  const isByFilter = [mutation, key, all, status].some((flag) => flag !== undefined)
  if (isByFilter === given.length > 0) {
    throw wrongUsage('Give either the ids of jobs, or --mutation, --key or --all.')
  }
  const operator = await session.operator()
  const ids = isByFilter ? await operator.failedIds({ mutation, key }) : given
  const { done: retried, refused } = await eachJob(ids, async (id): Promise<Retried> => {
    const { job, duplicate } = await operator.retry(id)
    return { id, retriedAs: job.id, duplicate }
  })
  const before = retried.filter(({ duplicate }) => duplicate).length
  const lines = retried.map(
    ({ id, retriedAs, duplicate }) =>
      `${id} ${duplicate ? 'was already' : 'is'} retried as ${retriedAs}`,
  )
  return {
    value: { retried, refused },
    text: () => [...lines, ...refused.map(refusalLine)].join('\n'),
    remark: `Retried ${counted(retried.length - before, 'job')}; ${before} retried before, ${refused.length} refused.`,
    // A filter also finds jobs that were forgotten, and will for as long as they are retained.
    exitCode: refused.length > 0 && !isByFilter ? exitCodes.refused : exitCodes.done,
  }
}

export const cancelJobs: Action = async (session, ids) => {
  const operator = await session.operator()
  const { done: cancelled, refused } = await eachJob(ids, async (id) => ({
    id: (await operator.cancel(id)).id,
  }))
  const lines = cancelled.map(({ id }) => `${id} is cancelled`)
  return {
    value: { cancelled, refused },
    text: () => [...lines, ...refused.map(refusalLine)].join('\n'),
    exitCode: refused.length > 0 ? exitCodes.refused : exitCodes.done,
  }
}

/** One after another, which keeps their order. A refusal does not stop the rest. */
async function eachJob<Done>(
  ids: string[],
  act: (id: string) => Promise<Done>,
): Promise<{ done: Done[]; refused: Refused[] }> {
  const [done, refused] = [[] as Done[], [] as Refused[]]
  for (const id of ids) {
    try {
      done.push(await act(id))
    } catch (error) {
      if (!(error instanceof ProblemError) || error.status >= 500) throw error
      refused.push({ id, code: error.code, message: error.message })
    }
  }
  return { done, refused }
}

function refusalLine({ id, message }: Refused): string {
  return printable(`${id} is refused: ${message}`)
}
