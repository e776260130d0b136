import type { Metric, Registry } from 'prom-client'

interface Series {
  /** One for each bound, and a last one for what lies above them all. */
  counts: number[]
  sum: number
}

interface Sample {
  metricName: string
  labels: Record<string, string | number>
  value: number
}

export interface DistributionOptions {
  name: string
  help: string
  bounds: readonly number[]
  mutations: readonly string[]
}

/**
 * A histogram by mutation, for what is measured once a job. prom-client's own turns labels and
 * bounds into strings for every value, which takes many times as long as counting it.
 */
export class Distribution {
  readonly name: string
  readonly #help: string
  readonly #bounds: readonly number[]
  readonly #series = new Map<string, Series>()

  constructor(registry: Registry, { name, help, bounds, mutations }: DistributionOptions) {
    this.name = name
    this.#help = help
    this.#bounds = [...bounds, Number.POSITIVE_INFINITY]
    for (const mutation of mutations) {
      this.#series.set(mutation, { counts: this.#bounds.map(() => 0), sum: 0 })
    }
    registry.registerMetric(this as unknown as Metric)
  }

  observe(mutation: string, value: number): void {
    const series = this.#series.get(mutation)
    const bucket = this.#bounds.findIndex((bound) => value <= bound)
    if (!series || bucket < 0) return
    series.counts[bucket] = (series.counts[bucket] as number) + 1
    series.sum += value
  }

  /** What a registry asks of a metric. */
  get(): { name: string; help: string; type: 'histogram'; values: Sample[] } {
    const { name } = this
    const values: Sample[] = []
    for (const [mutation, { counts, sum }] of this.#series) {
      let total = 0
      for (const [bucket, bound] of this.#bounds.entries()) {
        total += counts[bucket] as number
        const le = Number.isFinite(bound) ? bound : '+Inf'
        values.push({ metricName: `${name}_bucket`, labels: { le, mutation }, value: total })
      }
      values.push({ metricName: `${name}_sum`, labels: { mutation }, value: sum })
      values.push({ metricName: `${name}_count`, labels: { mutation }, value: total })
    }
    return { name, help: this.#help, type: 'histogram', values }
  }
}
