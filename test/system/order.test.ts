import { atOnce, range, tally } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { createLocks } from 'inturn/locks'
import { expect, test } from 'vitest'
import { labelsOn, scriptedApp, startsOf, write } from '../apps/scripted/controls.ts'

const concurrency = 2
const system = shareSystem({ app: scriptedApp, concurrency })
const backlog = range(10 * 3 * concurrency).map(String)

async function submitInOrder(key: string, scripts: object[]) {
  const jobs = scripts.map((script) => ({ mutation: 'script', input: { keys: [key], ...script } }))
  const reply = await system.post('/mutations', { jobs })
  expect(reply.status).toBe(202)
  return reply.body.jobs as { id: string }[]
}

/** One request each, so that every job brings a turn of its own. */
async function submitBacklog(key: string) {
  const jobs = []
  for (const label of backlog) jobs.push(await system.submit('script', { keys: [key], label }))
  return jobs
}

async function expectUntouched(jobs: { id: string }[]) {
  const replies = await Promise.all(jobs.map(({ id }) => system.get(`/jobs/${id}`)))
  for (const { body } of replies) expect(body).toMatchObject({ status: 'pending', attempts: 0 })
  expect(jobs.flatMap((job) => startsOf(system, job))).toEqual([])
}

test('a job that throws twice keeps its place, and only its last attempt lands', async () => {
  const a = { label: 'A', steps: [write, { do: 'throw', times: 2 }] }
  const jobs = await submitInOrder('retried', [a, { label: 'B' }, { label: 'C' }])
  expect(await atOnce(3, (index) => system.outcome(jobs[index]))).toMatchObject([
    { status: 'committed', attempts: 3 },
    { status: 'committed', attempts: 1 },
    { status: 'committed', attempts: 1 },
  ])
  expect(await labelsOn(system, 'retried')).toEqual(['A', 'B', 'C'])
})

test('a job that fails for good leaves no trace, and only then do the next ones run', async () => {
  const a = { label: 'A', steps: [write, { do: 'throw' }] }
  const jobs = await submitInOrder('failed', [a, { label: 'B' }, { label: 'C' }])
  const outcomes = await atOnce(3, (index) => system.outcome(jobs[index]))
  expect(outcomes).toMatchObject([
    { status: 'failed', attempts: 3, error: { code: 'handler_error' } },
    { status: 'committed', attempts: 1 },
    { status: 'committed', attempts: 1 },
  ])
  expect(await labelsOn(system, 'failed')).toEqual(['B', 'C'])
  const ends = outcomes.map((job) => job.finishedAt)
  expect(ends).toEqual(ends.toSorted())
})

test('jobs that share a transaction never show finishing times out of order', async () => {
  const scripts = range(300).map(() => ({ steps: [] }))
  const jobs = await submitInOrder('grouped', scripts)
  await system.outcome(jobs[jobs.length - 1])
  const rows = await system.sql`
    select id from inturn.jobs where 'grouped' = any(keys) order by finished_at, seq`
  expect(rows.map(({ id }) => id)).toEqual(jobs.map(({ id }) => id))
})

test('a locked key with ten times more jobs than slots holds up no other key', async () => {
  const { openRedis, namespace } = system.stores
  await using locks = createLocks({ redis: openRedis, namespace })
  const lease = await locks.acquire('locked')
  const waiting = await submitBacklog('locked')

  expect((await system.call('script', { keys: ['beside locked'] })).status).toBe('committed')
  await expectUntouched(waiting)

  await lease.release()
  const outcomes = await Promise.all(waiting.map((job) => system.outcome(job)))
  expect(tally(outcomes)).toEqual({ committed: backlog.length })
  expect(outcomes.filter((job) => job.attempts !== 1)).toEqual([])
  expect(await labelsOn(system, 'locked')).toEqual(backlog)
})

test('a key in a long retry with ten times more jobs than slots holds up no other key', async () => {
  const input = { keys: ['retrying'], steps: [{ do: 'throw' }] }
  const head = await system.submit('scriptWithLongBackoff', input)
  const readHead = async () => (await system.get(`/jobs/${head.id}`)).body
  await expect.poll(readHead, { timeout: 30_000 }).toMatchObject({ attempts: 1 })
  const waiting = await submitBacklog('retrying')

  expect((await system.call('script', { keys: ['beside retrying'] })).status).toBe('committed')
  await expectUntouched(waiting)
  expect(await readHead()).toMatchObject({ status: 'pending', attempts: 1 })
})

test.each([
  [{ do: 'return', value: 'circular' }, 'failed'],
  [{ do: 'return', value: 'huge' }, 'failed'],
  [{ do: 'return', value: 'infinity' }, 'failed'],
  [{ do: 'return', value: 'nul' }, 'committed'],
  [{ do: 'return', value: 'loneSurrogate' }, 'committed'],
  [{ do: 'reject', value: 'circular' }, 'failed'],
  [{ do: 'throw', value: 'nul' }, 'failed'],
])('a handler that ends with %j is %s, and its key moves on', async (step, status) => {
  const key = `${step.do} ${step.value}`
  const odd = { label: 'odd', steps: [write, step] }
  const [first, next] = await submitInOrder(key, [odd, { label: 'next' }])
  await system.outcome(next)
  expect((await system.outcome(first)).status).toBe(status)
  expect(await labelsOn(system, key)).toEqual(status === 'committed' ? ['odd', 'next'] : ['next'])
})
