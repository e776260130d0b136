export interface BatchLimits<Item> {
  /** The most batches that may run at once. Calls queue up only while this many are running. */
  maxInFlight: number
  maxWeight: number
  weigh?(item: Item): number
  /** How long an item may wait for others to join it. The default is 0. */
  lingerMs?(item: Item): number
}

interface QueuedCall<Item, Result> {
  item: Item
  resolve(result: Result | Promise<Result>): void
  reject(error: unknown): void
}

/**
 * Combines calls that arrive together into one call of `run`. Unless `lingerMs` is set, a single
 * call does not wait for a timer.
 *
 * If `run` throws, the calls that are queued behind it fail too, so that in an outage they get a
 * quick answer and nothing piles up. To fail only one item, return a rejected promise in its place.
 */
export function batched<Item, Result>(
  run: (items: Item[]) => Promise<(Result | Promise<Result>)[]>,
  { maxInFlight, maxWeight, weigh = () => 1, lingerMs }: BatchLimits<Item>,
): (item: Item) => Promise<Result> {
  const waiting: QueuedCall<Item, Result>[] = []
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

  function takeBatch(): QueuedCall<Item, Result>[] {
    let weight = 0
    const firstTooMany = waiting.findIndex(({ item }, index) => {
      weight += weigh(item)
      return index > 0 && weight > maxWeight
    })
    return waiting.splice(0, firstTooMany === -1 ? waiting.length : firstTooMany)
  }

  async function send(batch: QueuedCall<Item, Result>[]): Promise<void> {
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
