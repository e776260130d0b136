import { printable } from '@inturn/common'
import { ProblemError } from '@inturn/core'
import { exitCodes } from './exit-codes.ts'
import { type Action, wrongUsage } from './session.ts'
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
  const ids = isByFilter ? await operator.failedIds({ mutation, key }) : given
  const { done: retried, refused } = await eachJob(ids, async (id): Promise<Retried> => {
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
