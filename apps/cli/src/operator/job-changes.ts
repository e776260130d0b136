import { printable } from '@inturn/common'
import { type JobFilter, ProblemError } from '@inturn/core'
import { countJobs, startAndWait } from './bulk.ts'
import { exitCodes } from './exit-codes.ts'
import { type Action, type Session, wrongUsage } from './session.ts'
import { counted } from './text.ts'

interface Refused {
  id: string
  code: string
  message: string
}

interface Retried {
  id: string
  retriedAs: string
  /** Whether the job had already been retried, in which case nothing was submitted this time. */
  duplicate: boolean
}

export const retryJobs: Action = async (session, given, { mutation, key, all, status }) => {
  const isByFilter = [mutation, key, all, status].some((flag) => flag !== undefined)
  if (isByFilter === given.length > 0) {
    throw wrongUsage('Give either the ids of jobs, or --mutation, --key or --all.')
  }
  const operator = await session.operator()
  const { done: retried, refused } = isByFilter
    ? await retryMatching(session, { mutation, key })
    : await eachJob(given, async (id): Promise<Retried> => {
        const { job, duplicate } = await operator.retry(id, session.actor)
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
    // A filter also matches forgotten jobs, which are refused for as long as they are retained. So
    // a refusal fails the command only if the job was named by its id.
    exitCode: refused.length > 0 && !isByFilter ? exitCodes.refused : exitCodes.done,
  }
}

/** Retries the jobs in one bulk run, and compares them before and after it to report on each. */
async function retryMatching(
  session: Session,
  filter: JobFilter,
): Promise<{ done: Retried[]; refused: Refused[] }> {
  const operator = await session.operator()
  const run = await countJobs(session, { ...filter, action: 'retry' })
  const before = await operator.failedJobs(filter)
  const wasRetried = new Set(before.filter((job) => job.retriedAs).map(({ id }) => id))
  if (run.total > 0 && (await startAndWait(session, run.id)).status === 'stopped') {
    const detail = 'Someone stopped this bulk retry before its end. Run it again to retry the rest.'
    throw new ProblemError('too_late', detail)
  }
  const [done, refused] = [[] as Retried[], [] as Refused[]]
  for (const job of run.total > 0 ? await operator.failedJobs(filter) : before) {
    const { id, retriedAs } = job
    const refuse = (message: string) => refused.push({ id, code: 'not_retryable', message })
    if (retriedAs) done.push({ id, retriedAs, duplicate: wasRetried.has(id) })
    else if (job.forgotten) refuse('The input of this job has been forgotten.')
    else if (job.failureState === 'dismissed')
      refuse('This failure was dismissed. Retry it by its id.')
  }
  return { done, refused }
}

export const runJobs: Action = async (session, ids) => {
  const operator = await session.operator()
  const { done: ready, refused } = await eachJob(ids, async (id) => ({
    id: (await operator.runNow(id, {}, session.actor)).id,
  }))
  const lines = ready.map(({ id }) => `${id} runs as soon as it is first in line`)
  return {
    value: { ready, refused },
    text: () => [...lines, ...refused.map(refusalLine)].join('\n'),
    exitCode: refused.length > 0 ? exitCodes.refused : exitCodes.done,
  }
}

export const cancelJobs: Action = async (session, ids) => {
  const operator = await session.operator()
  const { done: cancelled, refused } = await eachJob(ids, async (id) => ({
    id: (await operator.cancel(id, session.actor)).id,
  }))
  const lines = cancelled.map(({ id }) => `${id} is cancelled`)
  return {
    value: { cancelled, refused },
    text: () => [...lines, ...refused.map(refusalLine)].join('\n'),
    exitCode: refused.length > 0 ? exitCodes.refused : exitCodes.done,
  }
}

/** Acts on the jobs one at a time, to keep their order. A refusal does not stop the rest. */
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
