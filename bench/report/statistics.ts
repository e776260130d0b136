/** A p99 of fewer latencies would rest on fewer than five of them. */
export const jobsForP99 = 500

/** Interpolates between neighbours. NaN if there are no values. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = Float64Array.from(values).sort()
  const place = (sorted.length - 1) * share
  const below = sorted[Math.floor(place)] ?? Number.NaN
  const above = sorted[Math.ceil(place)] ?? Number.NaN
  return below + (above - below) * (place % 1)
}

export const median = (values: readonly number[]): number => quantile(values, 0.5)

export interface Spread {
  median: number
  min: number
  max: number
}

/** A figure that is missing from one round is missing from all, since the rest would flatter it. */
export function spreadOf(values: readonly number[]): Spread {
  const middle = values.some(Number.isNaN) ? Number.NaN : median(values)
  return { median: middle, min: Math.min(...values), max: Math.max(...values) }
}
