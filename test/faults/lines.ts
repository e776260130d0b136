import { redisPrefix } from '@inturn/locks'
import type { Service } from '@inturn/test-support/service'
import type { System } from '@inturn/test-support/system'
import { expect } from 'vitest'
import { labelsOn, startsOf, writesOn } from '../apps/scripted/controls.ts'

export const faultsApp = 'test/faults/app.ts'
export const patiently = { timeout: 30_000, interval: 100 }

export interface Accepted {
  id: string
}

/** Puts the scripts in one key's line, in order, each labelled with its place. */
export async function submitLine(system: System, key: string, scripts: object[]) {
  const jobs = scripts.map((script, place) => ({
    mutation: 'script',
    input: { keys: [key], label: String(place), ...script },
  }))
  const reply = await system.post('/mutations', { jobs })
  expect(reply.status).toBe(202)
  return reply.body.jobs as Accepted[]
}

/** Each job commits on its first attempt, and its one write lands once and in its place. */
export async function expectDrained(system: System, key: string, jobs: Accepted[]) {
  const outcomes = []
  for (const job of jobs) outcomes.push(await system.outcome(job))
  expect(outcomes).toMatchObject(jobs.map(() => ({ status: 'committed', attempts: 1 })))
  expect(await writesOn(system, key)).toEqual(
    outcomes.map(({ id, result }) => ({ jobId: id, ...result })),
  )
  return outcomes
}

/** The promised bound: a job ends within one lease time and 2 s of the moment `since`. */
export function expectMovedInTime(job: { finishedAt: string }, since: number, leaseMs: number) {
  expect(Date.parse(job.finishedAt) - since).toBeLessThanOrEqual(leaseMs + 2_000)
}

/** The worker that first started a job. */
export async function workerOf(system: System, { id }: Accepted): Promise<Service> {
  const { pid } = await system.waitForLog({ msg: 'run started', jobId: id })
  return system.workers.find((worker) => worker.pid === pid) as Service
}

export function runningWorkers(system: System): Service[] {
  return system.workers.filter((worker) => worker.isRunning())
}

/** Proves that a worker still takes turns and commits jobs, by freezing all the others meanwhile. */
export async function expectAtWork(system: System, worker: Service): Promise<void> {
  const others = runningWorkers(system).filter((other) => other !== worker)
  const key = `proof ${crypto.randomUUID()}`
  for (const other of others) other.signal('SIGSTOP')
  try {
    const job = await system.call('script', { keys: [key], label: 'proof' })
    expect(await labelsOn(system, key)).toEqual(['proof'])
    expect(startsOf(system, job)).toMatchObject([{ pid: worker.pid }])
    // The sweeper alone would get the job done, and hide a worker that no longer takes turns.
    await expect.poll(() => completedTurns(system), patiently).toContain(job.id)
  } finally {
    for (const other of others) other.signal('SIGCONT')
  }
}

async function completedTurns({ redis, stores }: System): Promise<string> {
  const queue = `${redisPrefix(stores.namespace)}:bull:turns`
  const ids = await redis.zrange(`${queue}:completed`, 0, '-1')
  return (await Promise.all(ids.map((id) => redis.hget(`${queue}:${id}`, 'data')))).join()
}

/** What Postgres made of a transaction, once it is over. */
export async function fateOf({ sql }: System, xid: unknown): Promise<string> {
  const read = async () => (await sql`select pg_xact_status(${String(xid)}::text::xid8)`)[0]
  await expect.poll(read, patiently).not.toEqual({ pg_xact_status: 'in progress' })
  return (await read()).pg_xact_status
}
