import { expect, test } from 'vitest'
import { bucketCount, bucketOf, mergeCounts, percentile } from './counts.ts'

function histogramOf(values) {
  const histogram = {}
  for (const value of values) histogram[bucketOf(value)] = (histogram[bucketOf(value)] ?? 0) + 1
  return histogram
}

test('percentiles of merged histograms are within 5% of those of all the values', () => {
  // One process is quick and busy, and the other slow, so no mean of their percentiles is right.
  const quick = Array.from({ length: 9_000 }, (_, n) => 0.01 + ((n * 7_919) % 9_000) / 100)
  const slow = Array.from({ length: 300 }, (_, n) => 1_000 * 1.03 ** n)
  const stored = [quick, slow].map((values) => JSON.stringify({ runMs: histogramOf(values) }))
  const { runMs } = mergeCounts(stored.map((text) => JSON.parse(text)).reverse())
  const sorted = [...quick, ...slow].sort((a, b) => a - b)
  for (const share of [0.01, 0.5, 0.9, 0.99, 1]) {
    const exact = sorted[Math.ceil(share * sorted.length) - 1]
    expect(Math.abs(percentile(runMs, share) / exact - 1)).toBeLessThan(0.05)
  }
  expect(percentile({}, 0.5)).toBeNull()
})

test('every number has a bucket', () => {
  const buckets = [0, -1, Number.NaN, 1e-9, 1e30, Number.POSITIVE_INFINITY].map(bucketOf)
  expect(buckets).toEqual([0, 0, 0, 0, bucketCount - 1, bucketCount - 1])
})

test('only the fifty mutations that conflict most are kept', () => {
  const each = Array.from({ length: 500 }, (_, n) => ({ conflicts: [[`m${n}`, n]] }))
  const { conflicts } = mergeCounts([...each, { conflicts: [['m1', 1_000]] }])
  expect(conflicts).toHaveLength(50)
  expect(conflicts.slice(0, 2)).toEqual([
    ['m1', 1_001],
    ['m499', 499],
  ])
})
