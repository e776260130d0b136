import { shareSystem } from '@inturn/test-support/system'
import { openStomp } from '@inturn/test-support/watchers'
import { expect, test } from 'vitest'
import { samplesOf } from './samples.ts'

const secret = 'hunter2'
const system = shareSystem({
  app: 'test/telemetry/app.ts',
  apis: 1,
  workers: 1,
  leaseMs: 1_000,
  env: { INTURN_LOG_LEVEL: 'trace', INTURN_WORKER_PORT: 0, BLOCK_MS: 1_200 },
})

async function linesOf(mutation: string, last: string) {
  const { id } = await system.submit(mutation, { key: mutation, secret })
  await system.waitForLog({ job: id, msg: last })
  expect(JSON.stringify(system.logs())).not.toContain(secret)
  return system.logs({ job: id, key: mutation, mutation })
}

test('an outcome is a line at debug', async () => {
  expect(await linesOf('echo', 'A job ended')).toMatchObject([{ level: 20, status: 'committed' }])
  expect(await linesOf('refuse', 'A job ended')).toMatchObject([{ level: 20, status: 'rejected' }])
})

test.for(['throw', 'query'])('%s: a retry warns and a failure is an error', async (mutation) => {
  expect(
    await linesOf(mutation, 'A job failed; the console at /admin has its stack'),
  ).toMatchObject([
    { level: 40, attempts: 1, retryInMs: 1 },
    { level: 50, attempts: 2, code: 'handler_error' },
  ])
})

test('a pause is an error', async () => {
  expect(await linesOf('pause', 'A job failed and paused its keys')).toMatchObject([
    { level: 40 },
    { level: 50, status: 'pending', code: 'handler_error' },
  ])
})

test('a lost lease is logged and counted', async () => {
  await system.call('block', { key: 'blocked' })
  await system.waitForLog({ msg: 'A lease was lost, and its transaction undone', key: 'blocked' })
  const { url } = await system.waitForLog('ready')
  const samples = samplesOf(await (await fetch(`${url}/metrics`)).text())
  expect(samples.inturn_leases_lost_total).toBe(
    system.logs((line) => /lease was lost/.test(line.msg)).length,
  )
})

test('what the app throws in the API is logged by kind and place, and not by its words', async () => {
  const input = { key: 'a', secret }
  await system.post('/mutations/throwingGuard', input)
  await system.post('/mutations/queryingGuard', input)
  await system.post('/mutations/echo', input, { headers: { authorization: secret } })
  await system.post(`/mutations/${secret}?token=${secret}`, input, { headers: { cookie: secret } })
  await system.postText('/mutations/echo', `{ ${secret}`)
  const connectHeaders = { authorization: secret }
  await expect(openStomp(system.apis[0].url, { connectHeaders })).rejects.toThrow()

  await expect.poll(() => system.logs('A request failed')).toHaveLength(4)
  const [thrown, query] = system.logs('A request failed')
  expect(thrown.frames[0]).toContain('throwSecret')
  expect(query.cause).toBe('PostgresError 22P02')
  expect(JSON.stringify(system.logs())).not.toContain(secret)
})

test('so is a rejection that a handler left behind', async () => {
  const late = () => system.logs().find(({ msg }) => msg.startsWith('A handler left work'))
  await system.submit('stray', { key: 'stray', secret })
  await expect.poll(late, { timeout: 10_000 }).toMatchObject({ mutation: 'stray' })
  expect(JSON.stringify(system.logs())).not.toContain(secret)
})

test('so is the error that crashes a process', async () => {
  await system.submit('crash', { key: 'crash', secret })
  await system.workers[0].exited
  const [crash] = system.logs('crashed')
  expect(crash.frames[0]).toContain('throwSecret')
  expect(JSON.stringify(system.logs())).not.toContain(secret)
})
