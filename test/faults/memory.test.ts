import { fromClients, range } from '@inturn/test-support/crowd'
import type { FaultyProxy } from '@inturn/test-support/proxy'
import type { Service } from '@inturn/test-support/service'
import { expect, test } from 'vitest'
import { shareBreakableSystem } from './breakable-system.ts'

const system = shareBreakableSystem({ apis: 1, workers: 1, proxied: ['postgres', 'redis'] })

/** Less than half of what any of these tests sends, and more than compiled code adds. */
const allowedGrowthBytes = 4 * 2 ** 20

/** What a process still holds after a garbage collection. */
async function memoryOf(service: Service): Promise<number> {
  const earlier = new Set(service.logs)
  service.signal('SIGUSR2')
  return Number(
    (await service.waitForLog((line) => line.msg === 'memory' && !earlier.has(line))).bytes,
  )
}

/** Measures while the outage still lasts, since whatever piled up would drain after it. */
async function expectNoGrowth(load: () => Promise<unknown>): Promise<void> {
  const measure = () => Promise.all([...system.apis, ...system.workers].map(memoryOf))
  const before = await measure()
  await load()
  for (const [index, bytes] of (await measure()).entries()) {
    expect(bytes - before[index]).toBeLessThan(allowedGrowthBytes)
  }
}

const faults = {
  down(proxy: FaultyProxy): void {
    proxy.refuse(true)
    proxy.cut()
  },
  silent: (proxy: FaultyProxy) => proxy.stall(true),
}

function mend(proxy: FaultyProxy): void {
  proxy.cut()
  proxy.stall(false)
  proxy.refuse(false)
}

test.each(['down', 'silent'] as const)(
  'no process grows from 2 000 jobs of 20 kB while Postgres is %s',
  async (how) => {
    const job = { mutation: 'script', input: { keys: ['big'], label: 'x'.repeat(20_000) } }
    const jobs = range(10).map(() => job)
    faults[how](system.toPostgres)
    try {
      await expectNoGrowth(() =>
        fromClients(100, 200, async () => {
          expect((await system.post('/mutations', { jobs })).status).toBe(503)
        }),
      )
    } finally {
      mend(system.toPostgres)
    }
  },
)

// What waits for Redis is turns, and a turn's weight is in its keys. Redis is not mended after
// these, or the worker would grow from working off the jobs.
test.each(['silent', 'down'] as const)(
  'no process grows from 16 000 jobs with long keys while Redis is %s',
  async (how) => {
    await expect
      .poll(async () => (await system.get('/readyz')).status, { timeout: 30_000 })
      .toBe(200)
    faults[how](system.toRedis)
    // Until the silence is noticed turns are still sent. From then on none may be kept.
    expect((await system.get('/readyz')).body.redis).toBe(false)
    await expectNoGrowth(() =>
      fromClients(2, 32, async (batch) => {
        const jobs = range(500).map((index) => ({
          mutation: 'script',
          input: { keys: [`${how} ${batch} ${index} `.padEnd(512, 'x')] },
        }))
        expect((await system.post('/mutations', { jobs })).status).toBe(202)
      }),
    )
  },
)
