import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

const system = shareSystem({ app: 'test/faults/stray-work-app.ts', apis: 1, workers: 1 })

async function expectUnharmed(): Promise<void> {
  expect(await system.call('fine', {})).toMatchObject({ result: 'fine' })
  expect(system.workers[0].isRunning()).toBe(true)
  expect(await system.sql`select from pg_tables where tablename like 'item_'`).toHaveLength(0)
}

const lateErrorOf = ({ id }) =>
  system.waitForLog((line) => line.job === id && line.msg.includes('after its job had ended'))

test('a handler that returns while its forEach has queries running fails', async () => {
  expect(await system.call('forEach', {})).toMatchObject({ status: 'failed' })
  await expectUnharmed()
})

test.each([
  ['forEach', { afterMs: 200 }],
  ['emitsLate', {}],
  ['emitsInTimer', {}],
])(
  'work that %s leaves for after its job has ended is named in the log',
  async (mutation, input) => {
    expect(await lateErrorOf(await system.call(mutation, input))).toMatchObject({
      level: 50,
      mutation,
    })
    await expectUnharmed()
  },
)

test('a promise that is rejected unheard while its handler runs fails the job', async () => {
  const job = await system.call('rejectsMeanwhile', {})
  expect(job).toMatchObject({ status: 'failed', error: { code: 'handler_error' } })
  await expectUnharmed()
})

test('an unhandled rejection outside any handler still ends the process', async () => {
  const worker = await system.startWorker()
  worker.signal('SIGUSR2')
  expect(await worker.exited).toMatchObject({ code: 1 })
  expect(worker.logs).toContainEqual(
    expect.objectContaining({ msg: 'crashed', cause: 'RangeError' }),
  )
})
