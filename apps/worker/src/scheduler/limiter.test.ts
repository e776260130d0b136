import { setTimeout as sleep } from 'node:timers/promises'
import { defineApp, effect, LimitStore, Operator, resource } from '@inturn/core'
import { Redis } from 'ioredis'
import { expect, onTestFinished, test, vi } from 'vitest'
import { z } from 'zod'
import { latch, on, rig } from '../rig.fixture.ts'

const outside = (run, options = {}) => effect({ input: z.any(), run, backoffMs: 1, ...options })
const times = (count, job) => Array.from({ length: count }, (_, n) => job(n))
const until = (check) => vi.waitFor(check, { timeout: 20_000, interval: 20 })

function inspect({ options }) {
  const redis = new Redis(options.redis)
  onTestFinished(() => redis.disconnect())
  const names = (pattern) => redis.keys(`{${options.namespace}}:limits:${pattern}`)
  async function waiting() {
    const counts = await Promise.all((await names('waiting:*')).map((name) => redis.zcard(name)))
    return counts.reduce((a, b) => a + b, 0)
  }
  return {
    names,
    untilWaiting: (count) => until(async () => expect(await waiting()).toBe(count)),
    forget: async () => redis.del(await names('*')),
  }
}

test('waiting jobs start in order, spend no attempt, and say why they wait', async () => {
  const [gate, ran] = [latch(), []]
  const limit = { concurrency: 1, by: ({ tenant }) => tenant }
  async function run({ n, tenant }, { job }) {
    if (tenant === 'b') return
    ran.push([n, job.attempt])
    await gate.opened
  }
  const it = await rig({ work: on(run, { limit, groupCommit: true }) })
  const job = (n) => ['work', { key: [`k${n}`, `other${n}`], tenant: 'a', n }]
  const outcomes = await it.queue(job(0))
  await it.work({ concurrency: 2 })
  await until(() => expect(ran).toHaveLength(1))
  const later = await it.queue(...times(9, (n) => job(n + 1)))
  await inspect(it).untilWaiting(9)

  await (await it.queue(['work', { key: 'b', tenant: 'b' }]))()
  await using operator = new Operator(it.options)
  await until(async () => expect((await operator.key('other5')).reason.code).toBe('limited'))
  expect(ran).toHaveLength(1)
  gate.open()
  await Promise.all([outcomes(), later()])
  expect(ran).toEqual(times(10, (n) => [n, 1]))
})

test('every retry counts against the rate, in every window', async () => {
  const starts = []
  function run(_, { job }) {
    starts.push(performance.now())
    if (job.attempt === 1) throw new Error('Try again.')
  }
  const it = await rig({ call: outside(run, { limit: { rate: { max: 4, perMs: 300 } } }) })
  const outcomes = await it.queue(...times(8, (n) => ['call', { n }]))
  await Promise.all([it.work(), it.work()])
  await outcomes()
  expect(starts).toHaveLength(16)
  for (let n = 4; n < 16; n++) expect(starts[n] - starts[n - 4]).toBeGreaterThanOrEqual(300)
})

test('jobs whose by fails share one limit, and no value of by reaches a name in Redis', async () => {
  const [gate, ran] = [latch(), []]
  const values = [undefined, {}, Number.NaN, `{x} \0\ud800${'long'.repeat(100_000)}`]
  const by = ({ n }) => (n < values.length ? values[n] : JSON.parse('not JSON'))
  const run = ({ n }) => ran.push(n) && gate.opened
  const it = await rig({ call: outside(run, { limit: { concurrency: 1, by } }) })
  const outcomes = await it.queue(...times(5, (n) => ['call', { n }]))
  await it.work()
  const redis = inspect(it)
  await redis.untilWaiting(3)
  await until(() => expect(ran).toHaveLength(2))
  expect(ran).toContain(3)
  for (const name of await redis.names('*')) expect(name).not.toContain('long')
  gate.open()
  expect((await outcomes()).map(({ status }) => status)).toEqual(times(5, () => 'committed'))
  expect(it.logs.filter(({ msg }) => msg.startsWith('limit.by'))).toHaveLength(1)
})

test('a handler that timed out keeps its permit until it returns', async () => {
  const events = []
  async function run({ n }, { signal }) {
    events.push(`start ${n}`)
    if (n === 0) await new Promise((resolve) => signal.addEventListener('abort', resolve))
    if (n === 0) await sleep(500)
    events.push(`end ${n}`)
  }
  const options = { limit: { concurrency: 1 }, timeoutMs: 100, maxAttempts: 1 }
  const it = await rig({ call: outside(run, options) })
  const outcomes = await it.queue(['call', { n: 0 }], ['call', { n: 1 }])
  await it.work()
  await outcomes()
  expect(events).toEqual(['start 0', 'end 0', 'start 1', 'end 1'])
})

test('when Redis loses the counts, the running handler is aborted and no waiting job is lost', async () => {
  let runs = 0
  const reasons = []
  async function run(_, { signal, job }) {
    if (runs++ > 0) return job.attempt
    await new Promise((resolve) => signal.addEventListener('abort', resolve))
    reasons.push(signal.reason.name)
  }
  const it = await rig({ call: outside(run, { limit: { concurrency: 1 } }) })
  const outcomes = await it.queue(...times(20, (n) => ['call', { n }]))
  await it.work({ leaseMs: 2_000 })
  const redis = inspect(it)
  await redis.untilWaiting(19)
  await until(async () => expect(await redis.names('reader:*')).toHaveLength(1))
  await redis.forget()
  expect((await outcomes()).map(({ result }) => result)).toEqual(times(20, () => 1))
  expect(reasons).toEqual(['LeaseLostError'])
})

test('cancelled jobs use none of the rate, and a release with a higher limit runs the waiting jobs', async () => {
  const ran = []
  const call = (max) =>
    outside(({ n }) => ran.push(n), { limit: { rate: { max, perMs: 3_600_000 } } })
  const it = await rig({ call: call(1) })
  const tickets = []
  for (let n = 0; n < 12; n++) tickets.push(await it.inturn.submit('call', { n }))
  const old = await it.work()
  await inspect(it).untilWaiting(11)
  await tickets[0].outcome()
  for (const ticket of tickets.slice(1, 9)) await ticket.cancel()
  await old.close()
  await it.work({ app: defineApp({ mutations: { call: call(3) } }) })
  await Promise.all([tickets[9].outcome(), tickets[10].outcome()])
  await inspect(it).untilWaiting(1)
  expect(ran.sort((a, b) => a - b)).toEqual([0, 9, 10])
})

test('a limit above the free slots lets no further job of the tenant queue for a slot', async () => {
  const update = vi.spyOn(LimitStore.prototype, 'update')
  onTestFinished(() => update.mockRestore())
  const gate = latch()
  const it = await rig({ call: outside(() => gate.opened, { limit: { concurrency: 6 } }) })
  const outcomes = await it.queue(...times(30, (n) => ['call', { n }]))
  await it.work({ concurrency: 4 })
  await inspect(it).untilWaiting(24)
  update.mockClear()
  // These polls take twice as long as Redis keeps room for a job by itself.
  const polls = () =>
    update.mock.calls.flatMap(([all]) => all).filter(({ type }) => type === 'poll')
  await until(() => expect(polls().length).toBeGreaterThan(12))
  const replies = await Promise.all(update.mock.results.map(({ value }) => value))
  expect(replies.flatMap(({ woken }) => woken)).toEqual([])
  gate.open()
  await outcomes()
})

test("a resource's jobs keep their rate and their order among jobs without a limit", async () => {
  const applied = []
  const counter = resource({
    name: 'counter',
    load: async () => new Map([['one', {}]]),
    async save() {},
  })
  const define = (options) =>
    counter.mutation({
      input: z.int(),
      on: () => 'one',
      apply: (_, n) => void applied.push({ n, at: performance.now() }),
      ...options,
    })
  const limit = { rate: { max: 2, perMs: 200 } }
  const it = await rig({ limited: define({ limit }), free: define({}) })
  const outcomes = await it.queue(...times(12, (n) => [n % 2 ? 'limited' : 'free', n]))
  await it.work()
  await outcomes()
  expect(applied.map(({ n }) => n)).toEqual(times(12, (n) => n))
  for (let n = 5; n < 12; n += 2)
    expect(applied[n].at - applied[n - 4].at).toBeGreaterThanOrEqual(200)
})

test('a worker that closes frees its permits', async () => {
  const [started, gate] = [latch(), latch()]
  const run = () => started.open() ?? gate.opened
  const it = await rig({ call: outside(run, { limit: { concurrency: 1 } }) })
  await it.queue(['call', {}])
  const worker = await it.work({ drainMs: 10_000, leaseMs: 60_000 })
  await started.opened
  const closed = worker.close()
  gate.open()
  await closed
  expect(await inspect(it).names('running:*')).toEqual([])
})

test.each([
  [1, 1],
  [2, 1],
  [16, 12],
])(
  'with a concurrency of %i, a stalled effect takes %i slots and another effect runs',
  async (concurrency, share) => {
    const gate = latch()
    let stalled = 0
    const it = await rig({
      hang: outside(() => ++stalled && gate.opened),
      charge: outside(() => 'paid'),
    })
    const outcomes = await it.queue(...times(20, (n) => ['hang', { n }]))
    await it.work({ concurrency })
    await until(() => expect(stalled).toBeGreaterThanOrEqual(share))
    expect(await (await it.queue(['charge', {}]))()).toMatchObject([{ result: 'paid' }])
    expect(stalled).toBe(share)
    gate.open()
    await outcomes()
    expect(await inspect(it).names('*')).toEqual([])
  },
)

test.each([
  [{}, /concurrency, rate or both/],
  [{ concurrency: 0 }, /concurrency/],
  [{ rate: { max: 1 } }, /perMs/],
  [{ concurrency: 1, per: 1 }, /per/],
  [{ concurrency: 1, by: async () => 1 }, /not async/],
])('the limit %o is refused when it is defined', (limit, message) => {
  expect(() => outside(() => {}, { limit })).toThrow(message)
})
