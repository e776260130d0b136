import { range } from '@inturn/test-support/crowd'
import { startSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

const patiently = { timeout: 30_000, interval: 50 }

test('an onEnd that kills its worker is reported and kept, and the calls beside it are stored once', async () => {
  await using system = await startSystem({
    app: 'test/apps/ending/app.ts',
    apis: 1,
    workers: 0,
    leaseMs: 1_000,
  })
  const names = range(6).map((index) => `job-${index}`)
  for (const name of names) {
    const { body } = await system.post('/mutations/act', name)
    await system.send(`/jobs/${body.id}`, { method: 'DELETE' })
  }
  const calls = () => system.sql`select input, crashes from inturn.on_end_calls`
  const reports = async () =>
    (await system.sql`select input from inturn.jobs where mutation = 'report'`)
      .map(({ input }) => input)
      .sort()

  // The first worker dies with all six calls, and the second with only the last of them.
  for (const _ of range(2)) {
    const worker = await system.startWorker({ KILLING_INPUT: 'job-5' }).catch(() => undefined)
    await worker?.exited
  }
  expect(await reports()).toEqual(names.slice(0, 5))
  expect(await calls()).toEqual([{ input: 'job-5', crashes: 1 }])

  await system.startWorker()
  await expect.poll(reports, patiently).toEqual(names)
  expect(await calls()).toEqual([])
  await system.waitForLog(
    ({ key, msg }) => key === 'job-5' && msg.includes('while it had this onEnd'),
  )
}, 120_000)
