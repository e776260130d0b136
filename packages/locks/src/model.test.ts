import fc from 'fast-check'
import { expect, test } from 'vitest'
import { heartbeatEveryMs } from './lua-helpers.ts'
import { testbed } from './testbed.fixture.ts'

const allKeys = ['a', 'b', 'c']
const kinds = [{}, { mode: 'shared' }, { permits: 1 }, { permits: 2 }]

/** Models what the lock promises, with a list of holders and a queue of waiters. */
class Model {
  holders = []
  queue = []

  holdersOf = (key) => this.holders.filter(({ held }) => held.has(key))
  waitersOf = (key) => this.queue.filter(({ keys }) => keys.includes(key))

  admits(request) {
    const { mode, permits = mode ? Number.POSITIVE_INFINITY : 1 } = request.kind
    return request.keys.every((key) => {
      const [first = request] = this.waitersOf(key)
      const holders = this.holdersOf(key)
      const hasRoom = holders.length < permits && holders.every(({ kind }) => kind === request.kind)
      return first === request && hasRoom
    })
  }

  /** Grants what can be granted, and returns it. */
  advance() {
    const next = this.queue.find((request) => this.admits(request))
    if (!next) return []
    this.drop(next)
    this.holders.push(Object.assign(next, { held: new Set(next.keys) }))
    return [next, ...this.advance()]
  }

  drop(request) {
    this.queue = this.queue.filter((other) => other !== request)
    this.holders = this.holders.filter((other) => other !== request)
  }
}

const step = fc.record({
  // A call that is listed more than once is chosen more often.
  call: fc.constantFrom(...'wait wait wait try release release abort extend force'.split(' ')),
  keys: fc.oneof(
    fc.constant(['a']),
    fc.array(fc.constantFrom(...allKeys), { minLength: 1, maxLength: 3 }),
  ),
  kind: fc.oneof(fc.constant(kinds[0]), fc.constantFrom(...kinds)),
  pick: fc.nat(99),
})

test('any sequence of calls grants what a simple model grants, without waiting for a poll', async () => {
  const { client, leftovers } = testbed()
  const [observer, ...clients] = [client(), client(), client()]
  const soon = (read) => expect.poll(read, { interval: 1, timeout: heartbeatEveryMs * 0.8 })

  async function runSequence(steps, run) {
    const model = new Model()
    const fences = new Map()
    const named = (keys) => keys.map((key) => `${run}:${key}`)
    const one = (list, pick) => list[pick % list.length]

    const calls = {
      wait({ keys, kind, pick }) {
        const request = { keys, kind, abort: new AbortController() }
        const { signal } = request.abort
        one(clients, pick)
          .acquire(named(keys), { ...kind, signal })
          .then((lease) => Object.assign(request, { lease }), String)
        model.queue.push(request)
      },
      async try({ keys, kind, pick }) {
        const request = { keys, kind }
        request.lease = await one(clients, pick).tryAcquire(named(keys), kind)
        expect(request.lease !== null).toBe(model.admits(request))
        if (request.lease) model.queue.push(request)
      },
      async release({ pick }) {
        const request = one(model.holders, pick)
        await request?.lease.release()
        model.drop(request)
      },
      abort({ pick }) {
        const request = one(model.queue, pick)
        request?.abort.abort()
        model.drop(request)
      },
      async extend({ pick }) {
        const request = one(model.holders, pick)
        const error = await request?.lease.extend(20_000).catch(({ name }) => name)
        const isWhole = !request || request.keys.every((key) => request.held.has(key))
        expect(error).toBe(isWhole ? undefined : 'LeaseLostError')
      },
      async force({ keys: [key] }) {
        const holders = model.holdersOf(key)
        expect(await observer.forceRelease(`${run}:${key}`)).toBe(holders.length > 0)
        for (const { held } of holders) held.delete(key)
      },
    }

    async function take(step) {
      await calls[step.call](step)
      const granted = model.advance()
      const expected = allKeys.map((key) => ({
        holders: { length: model.holdersOf(key).length },
        waiters: model.waitersOf(key).length,
      }))
      await soon(() => granted.every(({ lease }) => lease)).toBe(true)
      await soon(() => Promise.all(named(allKeys).map(observer.inspect))).toMatchObject(expected)
      expect(model.queue.filter(({ lease }) => lease)).toEqual([])
      for (const { lease } of granted.filter(({ kind }) => kind === kinds[0])) {
        for (const key of lease.keys) {
          expect(lease.fence).toBeGreaterThan(fences.get(key) ?? 0)
          fences.set(key, lease.fence)
        }
      }
    }

    for (const step of steps) await take(step)
    while (model.holders.length > 0) await take({ call: 'release', pick: 0 })
    expect(await leftovers()).toEqual([])
  }

  let run = 0
  const sequences = fc.array(step, { minLength: 20, maxLength: 50 })
  const property = fc.asyncProperty(sequences, (steps) => runSequence(steps, ++run))
  await fc.assert(property, { seed: 20_261_226, numRuns: 40, endOnFailure: true })
})
