import { setTimeout as sleep } from 'node:timers/promises'
import { createHttp } from '@inturn/test-support/http'
import type { Service } from '@inturn/test-support/service'
import { expect, onTestFinished, test } from 'vitest'
import { createGate, write } from '../apps/scripted/controls.ts'
import { shareBreakableSystem } from './breakable-system.ts'
import {
  type Accepted,
  expectAtWork,
  expectDrained,
  expectMovedInTime,
  patiently,
  submitLine,
} from './lines.ts'
import { watchOutageLog } from './outage-log.ts'

const leaseMs = 1_000
const system = shareBreakableSystem({
  apis: 1,
  workers: 2,
  leaseMs,
  env: { INTURN_WORKER_PORT: 0 },
})

async function readinessOf(worker: Service) {
  const { url } = await worker.waitForLog('ready')
  return await createHttp(() => [String(url)]).get('/readyz')
}

/** An API is ready either way, and a worker only with Redis. Both say whether they have it. */
async function expectReadiness(redis: boolean): Promise<void> {
  for (const { http } of system.apis.filter((api) => api.isRunning())) {
    await expect
      .poll(() => http.get('/readyz'), patiently)
      .toMatchObject({ status: 200, body: { redis } })
  }
  for (const worker of system.workers.filter((one) => one.isRunning())) {
    await expect
      .poll(() => readinessOf(worker), patiently)
      .toMatchObject({ status: redis ? 200 : 503, body: { redis, postgres: true } })
  }
}

/** Starts a job, and holds it inside its transaction until the fault has cost it its lease. */
async function interruptJob(key: string, fault: () => unknown): Promise<Accepted[]> {
  const gate = await createGate()
  const jobs = await submitLine(system, key, [{ steps: [write, gate.step] }, {}])
  const { runId } = await system.waitForLog({ msg: 'run wrote', jobId: jobs[0].id })
  await fault()
  await system.waitForLog({ msg: 'run aborted', runId })
  gate.open()
  return jobs
}

/** Submits one job after another for as long as the outage lasts. Each must be answered 202. */
async function submitFor(ms: number, key: string): Promise<Accepted[]> {
  const jobs: Accepted[] = []
  const endsAt = Date.now() + ms
  do {
    jobs.push(...(await submitLine(system, key, [{}])))
    await sleep(Math.min(ms / 10, 1_000))
  } while (Date.now() < endsAt)
  return jobs
}

async function expectResumed(lines: Record<string, Accepted[]>): Promise<void> {
  const backAt = Date.now()
  for (const [key, jobs] of Object.entries(lines)) {
    const [first] = await expectDrained(system, key, jobs)
    expectMovedInTime(first, backAt, leaseMs)
  }
  await expectReadiness(true)
}

test('work resumes in time when Redis is gone for 1 s and comes back empty', async () => {
  const expectLoggedOnce = watchOutageLog(system, 'Redis')
  await system.redisServer.kill()
  const blip = await submitFor(1_000, 'blip')
  await system.reviveRedis()

  await expectResumed({ blip })
  await expectLoggedOnce()
})

test('work resumes in time after 20 s without Redis, also in processes that started meanwhile', async () => {
  const expectLoggedOnce = watchOutageLog(system, 'Redis')
  const interrupted = await interruptJob('interrupted', () => system.redisServer.kill())
  const submitting = submitFor(20_000, 'meanwhile')
  const [lateApi, lateWorker] = await Promise.all([system.startApi(), system.startWorker()])
  onTestFinished(async () => void (await Promise.all([lateApi.kill(), lateWorker.kill()])))
  const late = [await lateApi.http.submit('script', { keys: ['late'] })]
  await expectReadiness(false)
  const meanwhile = await submitting
  await system.reviveRedis()

  await expectResumed({ interrupted, meanwhile, late })
  await expectLoggedOnce()
  for (const worker of system.workers) await expectAtWork(system, worker)
})

test('POST answers while Redis is frozen, and work resumes in time when it thaws', async () => {
  const expectLoggedOnce = watchOutageLog(system, 'Redis')
  const { pid } = system.redisServer
  onTestFinished(() => void process.kill(pid, 'SIGCONT'))
  const cutShort = await interruptJob('cutShort', () => process.kill(pid, 'SIGSTOP'))
  // Long enough for the connections to be given up, and for new ones to meet the same silence.
  const frozen = await submitFor(4_000, 'frozen')
  await expectReadiness(false)
  process.kill(pid, 'SIGCONT')

  await expectResumed({ cutShort, frozen })
  await expectLoggedOnce()
})

test('nothing is lost while Redis is full, and work resumes in time when it has room', async () => {
  const expectLoggedOnce = watchOutageLog(system, 'Redis')
  await system.redis.config('SET', 'maxmemory', 1)
  const full = await submitFor(2_500, 'full')
  await expect(system.redis.set('anything', '')).rejects.toThrow('OOM')
  await system.redis.config('SET', 'maxmemory', 0)

  await expectResumed({ full })
  await expectLoggedOnce()
})
