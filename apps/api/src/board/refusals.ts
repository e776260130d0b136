import type { FastifyRequest } from 'fastify'

export const endedJobsStay =
  'A job that has ended stays until retention prunes it, so that a repeat gets the same outcome.'

const keepsItsPlace = 'A job keeps its time and its place in line. Cancel it, and submit another.'
const oneKeyAtATime = 'Keys are paused and resumed one at a time, on the keys page.'
const cancelSingly = 'Accepted jobs are not dropped in bulk. Remove a waiting job to cancel it.'

/** By the end of Bull Board's route. */
const reasons: Record<string, string> = {
  add: 'Submit jobs at POST /mutations/{name}, which checks their input and their caller.',
  'update-data': 'The input of a job is fixed when it is accepted. Cancel it, and submit another.',
  'retry/:queueStatus':
    'Retry in bulk with `inturn jobs retry`, which keeps the order of the jobs.',
  'clean/:queueStatus': `${cancelSingly} ${endedJobsStay}`,
  empty: cancelSingly,
  obliterate: cancelSingly,
  promote: keepsItsPlace,
  delay: keepsItsPlace,
  priority: keepsItsPlace,
  pause: oneKeyAtATime,
  resume: oneKeyAtATime,
}

/** Nothing for a read, and for the retry or removal of one job. All else is refused. */
export function reasonToRefuse({ method, routeOptions }: FastifyRequest): string | undefined {
  const route = routeOptions.url ?? ''
  if (method === 'GET' || method === 'HEAD' || /\/:jobId\/(retry|clean)$/.test(route)) return
  const known = Object.entries(reasons).find(([end]) => route.endsWith(`/${end}`))
  return known?.[1] ?? 'This applies to BullMQ queues, and not to inturn’s jobs.'
}
