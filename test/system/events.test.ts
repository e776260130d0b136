import { range } from '@inturn/test-support/crowd'
import { freshFolder, startRedis } from '@inturn/test-support/stores'
import { type Api, type System, startSystem } from '@inturn/test-support/system'
import { eventsPath, Inbox, openStomp, openStream } from '@inturn/test-support/watchers'
import { expect, onTestFinished, test } from 'vitest'

const app = 'test/apps/emitting/app.ts'
const key = 'room:7'
const ends = ['commit', 'reject', 'commit', 'throw', 'retry'] as const

interface Seen {
  id: number
  type: string
  data: unknown
}

interface Connection {
  after: number
  closed: Promise<unknown>
  cut(): void
}

type Transport = (url: string, after: Position, see: (event: Seen) => void) => Promise<Connection>
type Position = number | undefined

const overSse: Transport = async (url, after, see) => {
  const headers = after === undefined ? {} : { 'last-event-id': String(after) }
  const stream = await openStream(url + eventsPath(key), headers)
  stream.events.each(({ id, event, data }) =>
    see({ id: Number(id), type: String(event), data: JSON.parse(data) }),
  )
  return { after: stream.after, closed: stream.closed, cut: () => stream.response.destroy() }
}

const overStomp: Transport = async (url, after, see) => {
  const { subscribe, socket, closed } = await openStomp(url)
  const asked = after === undefined ? {} : { after: String(after) }
  const { receipt, messages } = await subscribe(`/keys/${key}`, asked)
  messages.each(({ headers, body }) =>
    see({ id: Number(headers['event-id']), type: headers['event-type'], data: JSON.parse(body) }),
  )
  return { after: Number(receipt.after), closed, cut: () => socket.terminate() }
}

/** Resumes from its last event, and leaves out nothing: a repeat or a gap shows in `seen`. */
async function startWatcher(transport: Transport, api: Api, start?: number) {
  const seen = new Inbox<Seen>()
  let connection = await transport(api.url, start, seen.add)
  const { after } = connection
  return {
    seen,
    after,
    api,
    cut: () => connection.cut(),
    async resumeOn(next: Api) {
      await connection.closed
      this.api = next
      connection = await transport(next.url, seen.items.at(-1)?.id ?? after, seen.add)
    },
  }
}

/** Submits jobs of every kind of end, and works out the events from their inputs alone. */
function createSource(system: System) {
  const expected: Seen[] = []
  let label = 0
  async function submit(through: Api, count = 40): Promise<{ id: string }> {
    const inputs = range(count).map((index) => ({ key, label: label++, end: ends[index % 5] }))
    for (const { label, end } of inputs) {
      if (end === 'reject' || end === 'throw') continue
      const data = [label, end === 'retry' ? 2 : 1]
      for (const type of ['began', 'ended']) expected.push({ id: expected.length + 1, type, data })
    }
    const jobs = inputs.map((input) => ({ mutation: 'announce', input }))
    const { status, body } = await through.http.post('/mutations', { jobs })
    expect(status).toBe(202)
    return body.jobs.at(-1)
  }
  return { expected, submit, finish: async (api: Api) => system.outcome(await submit(api, 5)) }
}

test('watchers get each committed event once and in order, whatever happens to their API or to Redis', async () => {
  let redis = await startRedis({ directory: await freshFolder() })
  onTestFinished(() => redis.kill())
  await using system = await startSystem({ app, redis: redis.url, workers: 2, leaseMs: 2_000 })
  const { expected, submit, finish } = createSource(system)
  const [first, second] = system.apis

  const startOnEach = (apis: Api[], after?: number) =>
    Promise.all(
      apis.flatMap((api) => [overSse, overStomp].map((over) => startWatcher(over, api, after))),
    )
  await finish(first)
  const watchers = [...(await startOnEach(system.apis)), ...(await startOnEach(system.apis, 0))]
  expect(watchers.map(({ after }) => after)).toEqual([6, 6, 6, 6, 0, 0, 0, 0])

  const reach = (id: number) =>
    Promise.all(watchers.map(({ seen }) => seen.find((event) => event.id >= id)))
  async function expectAllSeen(): Promise<void> {
    await reach(expected.length)
    for (const { seen, after } of watchers) expect(seen.items).toEqual(expected.slice(after))
  }
  /** Gives way once the first of some new events has arrived, so that a fault meets the rest. */
  async function startFlow(through: Api): Promise<void> {
    const next = expected.length + 1
    await submit(through)
    await reach(next)
  }
  const moveAll = (from: Api, to: Api) =>
    Promise.all(watchers.filter(({ api }) => api === from).map((one) => one.resumeOn(to)))

  // Cut off before they have seen anything, those that began from now must still miss nothing.
  for (const watcher of watchers) watcher.cut()
  await finish(second)
  await Promise.all(watchers.map((one) => one.resumeOn(one.api)))
  await expectAllSeen()

  await startFlow(first)
  for (const watcher of watchers) watcher.cut()
  await Promise.all(watchers.map((one) => one.resumeOn(one.api === first ? second : first)))
  await expectAllSeen()

  await startFlow(first)
  await first.kill()
  await moveAll(first, second)
  await expectAllSeen()

  const third = await system.startApi()
  await startFlow(second)
  second.signal('SIGTERM')
  expect(await second.exited).toEqual({ code: 0, signal: null })
  expect(second.logs.filter(({ level }) => Number(level) >= 40)).toEqual([])
  await moveAll(second, third)
  await expectAllSeen()

  // Not one watcher connects again from here on.
  await startFlow(third)
  await redis.kill()
  await submit(third)
  redis = await startRedis({ directory: await freshFolder(), port: redis.port })
  await expectAllSeen()

  await startFlow(third)
  await system.redis.flushall()
  await finish(third)
  await expectAllSeen()
})
