import { atOnce } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { expect, test, vi } from 'vitest'

const leaseMs = 2_000
const system = shareSystem({ app: 'test/faults/limits-app.ts', apis: 1, workers: 3, leaseMs })

const byTime = (lines) => lines.sort((a, b) => a.atMs - b.atMs)

async function runAll(name, count, input) {
  const jobs = await atOnce(count, (n) => system.submit(name, { ...input, n }))
  for (const job of jobs) {
    expect(await system.outcome(job)).toMatchObject({ status: 'committed', attempts: 1 })
  }
  await vi.waitFor(() =>
    expect(system.logs({ msg: 'ended', tenant: input.tenant })).toHaveLength(count),
  )
}

test('three workers never run three handlers under a concurrency of 2', async () => {
  await runAll('twoAtOnce', 150, { tenant: 'a', ms: 20 })
  let [running, most] = [0, 0]
  for (const { msg } of byTime(system.logs({ tenant: 'a' }))) {
    running += msg === 'began' ? 1 : -1
    most = Math.max(most, running)
  }
  expect(most).toBe(2)
})

test('three workers start at most 10 handlers in any second', async () => {
  await runAll('tenASecond', 50, { tenant: 'b', ms: 0 })
  const starts = byTime(system.logs({ msg: 'began', tenant: 'b' })).map(({ atMs }) => atMs)
  for (let n = 10; n < 50; n++) expect(starts[n] - starts[n - 10]).toBeGreaterThanOrEqual(1_000)
})

test("a killed worker's permits are free again within its lease and two seconds", async () => {
  const began = () => byTime(system.logs({ msg: 'began', tenant: 'c' }))
  await atOnce(6, (n) => system.submit('twoAtOnce', { tenant: 'c', n, ms: 25_000 }))
  await vi.waitFor(() => expect(began()).toHaveLength(2), 10_000)
  const [{ pid }] = began()
  const lost = began().filter((line) => line.pid === pid).length
  const killedAtMs = Number(process.hrtime.bigint()) / 1e6
  await system.workers.find((worker) => worker.pid === pid).kill()

  await vi.waitFor(() => expect(began()).toHaveLength(2 + lost), 10_000)
  expect(began().at(-1).atMs - killedAtMs).toBeLessThan(leaseMs + 2_000)
})
