import { queuePrefix, turnQueueName } from '@inturn/core'
import { atOnce, fromClients, tally } from '@inturn/test-support/crowd'
import type { SendOptions } from '@inturn/test-support/http'
import { shareSystem } from '@inturn/test-support/system'
import { Queue } from 'bullmq'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, labelsOn, scriptedApp, write, writesOn } from '../apps/scripted/controls.ts'

const system = shareSystem({ app: scriptedApp })

const post = (input: object, options: SendOptions) =>
  system.post('/mutations/script', input, options)

async function jobsOn(key: string) {
  const rows = await system.sql`select id from inturn.jobs where ${key}::text = any(keys)`
  return rows.map(({ id }) => id)
}

test('50 identical POSTs at once over two APIs are one job with one effect', async () => {
  const replies = await atOnce(50, () => post({ keys: ['fifty'] }, { idempotencyKey: 'fifty' }))
  const { id } = replies[0].body
  for (const { status, body } of replies) {
    expect([200, 202]).toContain(status)
    expect(body.id).toBe(id)
  }
  expect(replies.filter(({ headers }) => !headers.has('idempotent-replayed'))).toHaveLength(1)
  await system.outcome({ id })
  expect(await jobsOn('fifty')).toEqual([id])
  expect(await writesOn(system, 'fifty')).toHaveLength(1)
})

test('a repeat is 202 while its job is pending, and then 200 with the same refusal', async () => {
  const gate = await createGate()
  const input = { keys: ['refused'], steps: [write, gate.step, { do: 'reject' }] }
  const send = () => post(input, { idempotencyKey: 'refused' })
  const { body: job } = await send()
  expect(await send()).toMatchObject({ status: 202, body: { id: job.id, status: 'pending' } })

  gate.open()
  const outcome = await system.outcome(job)
  expect(outcome).toMatchObject({ status: 'rejected', error: { code: 'as_scripted' } })
  expect(await send()).toMatchObject({ status: 200, body: outcome })
  expect(await writesOn(system, 'refused')).toEqual([])
})

test('an idempotency key that is reused with other input is 422, and records nothing', async () => {
  const options = { idempotencyKey: 'reused' }
  const job = await system.call('script', { keys: ['reused'], label: 'first' }, options)
  const reply = await post({ keys: ['reused'], label: 'second' }, options)
  expect(reply).toMatchObject({ status: 422, body: { code: 'idempotency_key_reused' } })
  expect(await jobsOn('reused')).toEqual([job.id])
  expect(await labelsOn(system, 'reused')).toEqual(['first'])
})

test('another caller’s use of an idempotency key is a separate job, hidden from the first', async () => {
  const callAs = (user: string) =>
    system.call('script', { keys: ['shared'] }, { idempotencyKey: 'shared', user })
  const [ann, ben] = [await callAs('ann'), await callAs('ben')]
  expect(ben.id).not.toBe(ann.id)
  expect(await writesOn(system, 'shared')).toMatchObject([{ jobId: ann.id }, { jobId: ben.id }])
  expect((await system.get(`/jobs/${ben.id}`, { user: 'ann' })).status).toBe(404)
})

test('the same input with its members reordered and respaced is a repeat', async () => {
  const options = { idempotencyKey: 'reordered' }
  const input = { keys: ['reordered'], steps: [{ do: 'sleep', ms: 1 }, write] }
  const job = await system.call('script', input, options)
  const text =
    '{ "steps": [{ "ms": 1, "do": "sleep" }, { "do": "write" }],\n"keys": ["reordered"] }'
  const reply = await system.postText('/mutations/script', text, options)
  expect(reply).toMatchObject({ status: 200, body: job })
  expect(reply.headers.get('idempotent-replayed')).toBe('true')
  expect(await writesOn(system, 'reordered')).toHaveLength(1)
})

test('a repeat that arrives after BullMQ has cleaned up is still a repeat', async () => {
  const options = { idempotencyKey: 'cleaned' }
  const job = await system.call('script', { keys: ['cleaned'] }, options)

  const prefix = queuePrefix(system.stores.namespace)
  const turns = new Queue(turnQueueName, { connection: system.redis, prefix })
  onTestFinished(() => turns.close())
  const patiently = { timeout: 30_000 }
  await expect.poll(() => turns.getJobCountByTypes('waiting', 'active'), patiently).toBe(0)
  const traces = async () =>
    (await turns.getJobs()).filter((turn) => JSON.stringify(turn.data).includes(job.id))
  expect(await traces()).toHaveLength(1)
  await turns.clean(0, 0, 'completed')
  expect(await traces()).toEqual([])

  expect(await post({ keys: ['cleaned'] }, options)).toMatchObject({ status: 200, body: job })
  // A second run would stand before this job in line.
  await system.call('script', { keys: ['cleaned'], label: 'later' })
  expect(await labelsOn(system, 'cleaned')).toEqual(['', 'later'])
})

test('ids and keys that look like Redis or BullMQ syntax are all distinct, and all work', async () => {
  const names = [
    ...['active', 'meta', 'wait', 'completed', 'events', 'id', 'marker', 'stalled-check'],
    ...['0', '1', '01', '1.0', '0:1', ':', 'a', 'A', 'a:', 'a:b', 'a:b:c', 'a:lock', 'repeat:a:1'],
    ...['{a}', '{}', '}{', '*', 'a*', '?', '[a]', '$1', '%s', 'a b', 'a,b', 'a\\', "a'", 'NULL'],
    ...['fence', 'held:a', 'queue:a', '__proto__', 'constructor'],
  ]
  const sendAll = () =>
    Promise.all(
      names.map((name) =>
        system.call('script', { keys: [name], label: name }, { idempotencyKey: name, user: name }),
      ),
    )
  const jobs = await sendAll()
  expect(jobs).toMatchObject(names.map((name) => ({ status: 'committed', keys: [name] })))
  expect(await sendAll()).toEqual(jobs)
  for (const name of names) expect(await labelsOn(system, name)).toEqual([name])

  // With one caller and one input, only the idempotency key tells these apart.
  const alike = await Promise.all(
    names.map((name) => system.call('script', { keys: ['alike'] }, { idempotencyKey: name })),
  )
  expect(new Set(alike.map(({ id }) => id)).size).toBe(names.length)
  expect(await writesOn(system, 'alike')).toHaveLength(names.length)
})

test('500 instant jobs, polled from their 202, are never 404 and never ahead of their writes', async () => {
  const jobs = await fromClients(16, 500, async (index) => {
    const [key, label] = [`instant ${index % 50}`, String(index)]
    // The poll goes to the API that did not accept the job.
    const [accepting, polled] = index % 2 ? system.apis : system.apis.toReversed()
    const accepted = await accepting.http.post('/mutations/script', { keys: [key], label })
    expect(accepted.status).toBe(202)
    for (;;) {
      const { status, body: job } = await polled.http.get(String(accepted.headers.get('location')))
      expect(status).toBe(200)
      if (job.status === 'pending') continue
      expect(job.result).toMatchObject({ label })
      expect(await writesOn(system, key)).toContainEqual({ ...job.result, jobId: job.id })
      return job
    }
  })
  expect(tally(jobs)).toEqual({ committed: 500 })
  const [{ count }] = await system.sql`select count(*)::int from writes where key like 'instant %'`
  expect(count).toBe(500)
})
