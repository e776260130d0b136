import { Histogram, Registry } from 'prom-client'
import { expect, test } from 'vitest'
import { Distribution } from './distribution.ts'

test("it is scraped exactly as prom-client's histogram is", async () => {
  const [ours, theirs] = [new Registry(), new Registry()]
  const [about, bounds, mutations] = [{ name: 'h', help: 'A test.' }, [0.005, 1, 30], ['a', 'idle']]
  const distribution = new Distribution(ours, { ...about, bounds, mutations })
  const histogram = new Histogram({
    ...about,
    buckets: bounds,
    labelNames: ['mutation'],
    registers: [theirs],
  })
  for (const mutation of mutations) histogram.zero({ mutation })
  for (const value of [0, 0.005, 0.0051, 1, 1, 29, 31, 1e9]) {
    distribution.observe('a', value)
    histogram.observe({ mutation: 'a' }, value)
  }
  expect(await ours.metrics()).toBe(await theirs.metrics())
})
