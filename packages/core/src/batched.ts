export interface BatchLimits<Item> {
  /** Batches under way at once. Items gather only while this many are. */
  maxInFlight: number
  maxWeight: number
  weigh?(item: Item): number
  /** How long an item may wait for others to join it. The default is 0. */
  lingerMs?(item: Item): number
}

interface Waiting<Item, Result> {
  item: Item
  resolve(result: Result | Promise<Result>): void
  reject(error: unknown): void
}

/**
 * Lets calls that arrive together share one call of `run`. A lone call waits for no timer.
 *
 * If `run` throws, the calls that gathered behind it fail too: in an outage they get a quick answer,
 * and nothing piles up. To fail one item alone, return a rejected promise in its place.
 */
export function batched<Item, Result>(
  run: (items: Item[]) => Promise<(Result | Promise<Result>)[]>,
  { maxInFlight, maxWeight, weigh = () => 1, lingerMs }: BatchLimits<Item>,
): (item: Item) => Promise<Result> {
  const waiting: Waiting<Item, Result>[] = []
  let inFlight = 0
  let scheduled = false
  let lingering: { until: number; timer: NodeJS.Timeout } | undefined

  function schedule(): void {
    if (scheduled || waiting.length === 0 || inFlight >= maxInFlight) return
    scheduled = true
    setImmediate(() => {
      scheduled = false
      clearTimeout(lingering?.timer)
      lingering = undefined
      if (waiting.length > 0) void send(takeBatch())
      schedule()
    })
  }

  function linger(ms: number): void {
    const until = performance.now() + ms
    if (lingering && lingering.until < until + 1) return
    clearTimeout(lingering?.timer)
    const timer = setTimeout(() => {
      lingering = undefined
      schedule()
    }, ms)
    lingering = { until, timer }
  }

  function takeBatch(): Waiting<Item, Result>[] {
    let weight = 0
    const firstTooMany = waiting.findIndex(({ item }, index) => {
      weight += weigh(item)
      return index > 0 && weight > maxWeight
    })
    return waiting.splice(0, firstTooMany === -1 ? waiting.length : firstTooMany)
  }

  async function send(batch: Waiting<Item, Result>[]): Promise<void> {
    inFlight++
    try {
      const results = await run(batch.map(({ item }) => item))
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] as Result)
    } catch (error) {
      for (const { reject } of [...batch, ...waiting.splice(0)]) reject(error)
    }
    inFlight--
    if (!lingering) schedule()
  }

  return (item) =>
    new Promise((resolve, reject) => {
      waiting.push({ item, resolve, reject })
      const ms = lingerMs?.(item) ?? 0
      if (ms >= 1) return linger(Math.floor(ms))
      clearTimeout(lingering?.timer)
      lingering = undefined
      schedule()
    })
}
