import { setTimeout as sleep } from 'node:timers/promises'
import { atOnce, tally } from '@inturn/test-support/crowd'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, write } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import { type Accepted, expectDrained, expectMovedInTime, patiently, submitLine } from './lines.ts'
import { watchOutageLog } from './outage-log.ts'

const leaseMs = 1_000
const system = shareBreakableSystem({
  apis: 1,
  workers: 2,
  leaseMs,
  ownPostgres: true,
  proxied: ['postgres'],
})

const aFewSecondsMs = 5_000

/** Holds one job before a query and another before its commit, to meet the outage there. */
async function holdJobs(name: string, mutation = 'script') {
  const gate = await createGate()
  const scripts = {
    [`${name} in a query`]: [{ do: 'sql', text: 'select 1' }, gate.step, write],
    [`${name} in a commit`]: [write, gate.step],
  }
  const lines = new Map<string, Accepted[]>()
  for (const [key, steps] of Object.entries(scripts)) {
    const held = await system.submit(mutation, { keys: [key], steps })
    lines.set(key, [held, ...(await submitLine(system, key, [{}]))])
    await system.waitForLog({ msg: 'run waiting', jobId: held.id })
  }
  return { lines, letGo: gate.open }
}

/** For all that time, submits and reads are turned away within a few seconds, and readiness agrees. */
async function expectUnavailableFor(ms: number): Promise<void> {
  const endsAt = Date.now() + ms
  while (Date.now() < endsAt) {
    const options = { signal: AbortSignal.timeout(aFewSecondsMs) }
    const [readiness, read, submits] = await Promise.all([
      system.get('/readyz', options),
      system.get(`/jobs/${crypto.randomUUID()}`, options),
      atOnce(10, () => system.post('/mutations/script', { keys: ['turned away'] }, options)),
      sleep(500),
    ])
    expect(readiness).toMatchObject({ status: 503, body: { postgres: false } })
    for (const reply of [read, ...submits]) {
      expect(reply).toMatchObject({ status: 503, body: { code: 'unavailable' } })
    }
  }
}

async function expectResumed(lines: Map<string, Accepted[]>): Promise<void> {
  const backAt = Date.now()
  await expect.poll(async () => (await system.get('/readyz')).status, patiently).toBe(200)
  for (const [key, jobs] of lines) {
    expectMovedInTime((await expectDrained(system, key, jobs)).at(-1), backAt, leaseMs)
  }
}

test.each([
  ['shut down', 'stop'],
  ['killed', 'kill'],
] as const)(
  'while Postgres is %s POST is 503 and no job spends an attempt, and then keys move in time',
  async (how, end) => {
    const expectLoggedOnce = watchOutageLog(system, 'Postgres')
    const { lines, letGo } = await holdJobs(how)

    await system.postgresServer[end]()
    letGo()
    // A script's retries take 60 ms in all, which this outlasts many times over.
    await expectUnavailableFor(2_500)
    await expectLoggedOnce.untilAllHaveMetIt()
    await system.revivePostgres()

    await expectResumed(lines)
    await expectLoggedOnce()
  },
)

test('the same holds while Postgres is silent, though timeouts run out and retries fall due', async () => {
  // Their turns wait in the queue all through the outage, which is no sign that it has ended.
  const retrying = await atOnce(40, (index) =>
    system.submit('scriptWithSecondsOfBackoff', {
      keys: [`retrying ${index}`],
      steps: [{ do: 'throw', times: 1 }],
    }),
  )
  for (const { id } of retrying)
    await system.waitForLog({ msg: 'A job will be tried again', job: id })
  const expectLoggedOnce = watchOutageLog(system, 'Postgres')
  const { lines, letGo } = await holdJobs('silent', 'scriptWithShortTimeout')

  onTestFinished(() => system.toPostgres.stall(false))
  system.toPostgres.stall(true)
  letGo()
  await expectUnavailableFor(8_000)
  await expectLoggedOnce.untilAllHaveMetIt()
  system.toPostgres.stall(false)

  await expectResumed(lines)
  const retried = await Promise.all(retrying.map((job) => system.outcome(job)))
  expect(tally(retried)).toEqual({ committed: retrying.length })
  expect(retried.filter(({ attempts }) => attempts !== 2)).toEqual([])
  await expectLoggedOnce()
})
