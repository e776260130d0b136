import { atOnce, fromClients, range } from '@inturn/test-support/crowd'
import { expect, test } from 'vitest'
import { createGate, labelsOn, startsOf, write, writesOn } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import { expectDrained, fateOf, submitLine } from './lines.ts'

const poolSize = 2
const system = shareBreakableSystem({
  apis: 1,
  workers: 1,
  concurrency: 16,
  proxied: ['postgres'],
  env: { INTURN_TEST_POOL_SIZE: poolSize },
})

const query = (text: string) => ({ do: 'sql', text })

/** Both writes of the job's last run are there, and no others. */
async function expectWholeAndOnce(key: string, job: { id: string }): Promise<void> {
  const outcome = await system.outcome(job)
  expect(outcome).toMatchObject({ status: 'committed', attempts: 1 })
  const landed = { jobId: job.id, ...outcome.result }
  expect(await writesOn(system, key)).toEqual([landed, landed])
}

test('a job whose backend is ended between its writes lands whole and once, at no cost', async () => {
  const gate = await createGate()
  const [job] = await submitLine(system, 'ended', [{ steps: [write, gate.step, write] }])
  const { xid } = await system.waitForLog({ msg: 'run wrote', jobId: job.id })

  const ended = await system.sql`
    select pg_terminate_backend(pid) from pg_stat_activity
    where backend_xid = ${String(xid)}::text::xid8::xid`
  expect(ended).toHaveLength(1)
  expect(await fateOf(system, xid)).toBe('aborted')
  gate.open()

  await expectWholeAndOnce('ended', job)
  expect(startsOf(system, job)).toHaveLength(2)
})

test('a job whose COMMIT goes unanswered is committed, and is not run again', async () => {
  const gate = await createGate()
  const [job] = await submitLine(system, 'unanswered', [{ steps: [write, write, gate.step] }])
  await system.waitForLog({ msg: 'run waiting', jobId: job.id })
  const { xid } = await system.waitForLog({ msg: 'run wrote', jobId: job.id })

  // Of all that is sent now, only the verdict quotes the run, and COMMIT travels with it.
  const dropped = system.toPostgres.dropReplyTo(new RegExp(String(startsOf(system, job)[0].runId)))
  gate.open()
  await dropped
  expect(await fateOf(system, xid)).toBe('committed')

  await expectWholeAndOnce('unanswered', job)
  await system.call('script', { keys: ['unanswered'] })
  expect(startsOf(system, job)).toHaveLength(1)
})

test('a pool smaller than the concurrency neither hangs nor mixes transactions', async () => {
  // A query that strayed into another job's transaction would be undone with it, or outlive its own.
  const steps = [write, { do: 'sleep', ms: 2 }, write]
  const isRefused = (index: number) => index % 3 === 0
  const outcomes = await fromClients(32, 150, async (index) => {
    const script = { steps: isRefused(index) ? [...steps, { do: 'reject' }] : steps }
    const [job] = await submitLine(system, `pooled ${index}`, [script])
    for (const _ of range(3)) expect((await system.get(`/jobs/${job.id}`)).status).toBe(200)
    return await system.outcome(job)
  })

  for (const [index, job] of outcomes.entries()) {
    if (!isRefused(index)) await expectWholeAndOnce(`pooled ${index}`, job)
    else expect([job.status, await labelsOn(system, `pooled ${index}`)]).toEqual(['rejected', []])
  }
  const xidsOf = ({ id }: { id: string }) =>
    new Set(system.logs({ msg: 'run wrote', jobId: id }).map(({ xid }) => xid))
  expect(outcomes.filter((job) => xidsOf(job).size !== 1)).toEqual([])
  expect(new Set(outcomes.flatMap((job) => [...xidsOf(job)])).size).toBe(outcomes.length)
})

test('the victim of a real deadlock is retried at no cost', async () => {
  await system.sql.unsafe('create table pair as select generate_series(0, 1) as id, 0 as bumps')
  const bump = (id: number) => query(`update pair set bumps = bumps + 1 where id = ${id}`)
  const gate = await createGate()
  const lines = await atOnce(2, (id) =>
    submitLine(system, `deadlock ${id}`, [{ steps: [write, bump(id), gate.step, bump(1 - id)] }]),
  )
  for (const [job] of lines) await system.waitForLog({ msg: 'run waiting', jobId: job.id })
  gate.open()

  await atOnce(2, (id) => expectDrained(system, `deadlock ${id}`, lines[id]))
  expect(lines.flatMap(([job]) => startsOf(system, job))).toHaveLength(3)
  expect([...(await system.sql`select bumps from pair`)]).toEqual([{ bumps: 2 }, { bumps: 2 }])
})

test('a unique violation fails its job, and none of the SQL reaches the caller', async () => {
  await system.sql`create table guarded (secret text primary key)`
  const insert = query(`insert into guarded values ('hush')`)
  const [job, next] = await submitLine(system, 'unique', [{ steps: [write, insert, insert] }, {}])

  const outcome = await system.outcome(job)
  expect(outcome).toMatchObject({ status: 'failed', attempts: 3 })
  expect(outcome.error).toEqual({ code: 'handler_error' })
  expect(JSON.stringify(outcome)).not.toMatch(/insert|guarded|hush|duplicate/)
  await expectDrained(system, 'unique', [next])
})

test.each([
  ['a NUL', '"a\\u0000b"'],
  ['half a surrogate pair', '"\\ud800"'],
  ['a number beyond any double', '1e999'],
  ['10 000 levels of nesting', '['.repeat(10_000) + ']'.repeat(10_000)],
])('an input with %s is refused or ends, and its key moves on', async (key, json) => {
  const bodies = [
    `{"keys":["${key}"],"steps":[],"extra":${json}}`,
    `{"keys":["${key}"],"label":${json}}`,
    `{"keys":["${key}",${json}],"steps":[]}`,
  ]
  for (const body of bodies) {
    const reply = await system.postText('/mutations/script', body)
    expect([202, 400]).toContain(reply.status)
    if (reply.status === 202) await system.outcome(reply.body)
  }
  expect((await system.call('script', { keys: [key] })).status).toBe('committed')
})
