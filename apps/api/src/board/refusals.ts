// Bull Board offers many changes that would break inturn's guarantees. This file decides which
// requests are refused, and what the operator is told to do instead.

import type { FastifyRequest } from 'fastify'

export const cannotRemoveEndedJob =
  'A job that has ended stays until retention prunes it, so that a repeat gets the same outcome.'

const cannotReschedule =
  'A job keeps its time and its place in line. Cancel it, and submit another.'
const cannotPauseAll = 'Keys are paused and resumed one at a time, on the keys page.'
const cannotCancelInBulk =
  'Accepted jobs are not dropped in bulk. Remove a waiting job to cancel it.'

/** The reasons for refusing, keyed by the last segments of Bull Board's route. */
const reasons: Record<string, string> = {
  add: 'Submit jobs at POST /mutations/{name}, which checks their input and their caller.',
  'update-data': 'The input of a job is fixed when it is accepted. Cancel it, and submit another.',
  'retry/:queueStatus':
    'Retry in bulk with `inturn jobs retry`, which keeps the order of the jobs.',
  'clean/:queueStatus': `${cannotCancelInBulk} ${cannotRemoveEndedJob}`,
  empty: cannotCancelInBulk,
  obliterate: cannotCancelInBulk,
  promote: cannotReschedule,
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
