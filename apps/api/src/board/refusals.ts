// Bull Board offers many changes that would break inturn's guarantees. It also passes some
// parameters on unchecked. This file decides which requests are refused, and what the operator is
// told to do instead.

import { STATUSES } from '@bull-board/api/dist/constants/statuses.js'
import { ProblemError } from '@inturn/client'
import type { FastifyRequest } from 'fastify'

export const cannotRemoveEndedJob =
  'A job that has ended stays until retention prunes it, so that a repeat gets the same outcome.'

const cannotReschedule =
  'A job’s delay and place in line cannot be edited. Cancel it, and submit another.'
const cannotPauseAll = 'Pause or resume a key or a mutation in the console.'
const cannotCancelInBulk = 'Cancel in bulk in the console, or remove one waiting job to cancel it.'

/** The reasons for refusing, keyed by the last segments of Bull Board's route. */
const reasons: Record<string, string> = {
  add: 'Submit jobs at POST /mutations/{name}, which checks their input and their caller.',
  'update-data': 'The input of a job is fixed when it is accepted. Cancel it, and submit another.',
  'retry/:queueStatus':
    'Retry in bulk with the console or `inturn jobs retry`, which keep the order of the jobs.',
  'clean/:queueStatus': `${cannotCancelInBulk} ${cannotRemoveEndedJob}`,
  empty: cannotCancelInBulk,
  obliterate: cannotCancelInBulk,
  promote: 'To run a delayed job now, open it in the console.',
  delay: cannotReschedule,
  priority: cannotReschedule,
  pause: cannotPauseAll,
  resume: cannotPauseAll,
}

/**
 * Returns why a request is refused, or undefined for a read and for the retry or removal of one
 * job.
 */
export function reasonToRefuse({ method, routeOptions }: FastifyRequest): string | undefined {
  const route = routeOptions.url ?? ''
  if (method === 'GET' || method === 'HEAD' || /\/:jobId\/(retry|clean)$/.test(route)) return
  const known = Object.entries(reasons).find(([end]) => route.endsWith(`/${end}`))
  return known?.[1] ?? 'This applies to BullMQ queues, and not to inturn’s jobs.'
}

/** A page includes each job's input and outcome, and each of those can be 256 KiB. */
const maxJobsPerPage = 50

/** The largest value of each numeric parameter. Bull Board's settings allow pages of 300 jobs. */
const maxOfParameter = { page: 1_000_000, jobsPerPage: 1_000, depth: 1_000, maxChildren: 1_000 }

/** Throws a ProblemError for an absurd parameter, and lowers a page size that is merely large. */
export function checkQuery(request: FastifyRequest): void {
  const query = request.query as Record<string, string | string[] | undefined>
  const check = (name: string, isValid: (text: string) => boolean, expected: string): void => {
    const value = query[name]
    if (!value || (typeof value === 'string' && isValid(value))) return
    throw new ProblemError('invalid_request', `The parameter ${name} must be ${expected}.`)
  }
  for (const [name, max] of Object.entries(maxOfParameter)) {
    const isInRange = (text: string): boolean => /^\d+$/.test(text) && +text >= 1 && +text <= max
    check(name, isInRange, `a whole number from 1 to ${max}`)
  }
  // Bull Board decodes these a second time, which throws on a stray percent sign.
  for (const name of ['activeQueue', 'queueName']) {
    check(name, (text) => /^\w{1,100}$/.test(text), 'the name of a queue')
  }
  // Bull Board checks the status too, but throws if it contains a NUL.
  check('status', (text) => Object.values<string>(STATUSES).includes(text), 'the name of a tab')
  if (Number(query.jobsPerPage) > maxJobsPerPage) query.jobsPerPage = String(maxJobsPerPage)
}
