/** Makes `count` calls at once. */
export function atOnce<Result>(
  count: number,
  call: (index: number) => Promise<Result>,
): Promise<Result[]> {
  return Promise.all(range(count).map(call))
}

/** Shares `count` calls among clients that each make one at a time. Results are in index order. */
export async function fromClients<Result>(
  clients: number,
  count: number,
  call: (index: number) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  let next = 0
  await atOnce(clients, async () => {
    while (next < count) {
      const index = next++
      results[index] = await call(index)
    }
  })
  return results
}

export function range(count: number, first = 0): number[] {
  return Array.from({ length: count }, (_, index) => first + index)
}

/** Counts jobs by outcome: `{ committed: 100, 'rejected sold_out': 50 }`. */
export function tally(jobs: { status: string; error?: { code: string } }[]) {
  const counts: Record<string, number> = {}
  for (const { status, error } of jobs) {
    const name = error ? `${status} ${error.code}` : status
    counts[name] = (counts[name] ?? 0) + 1
  }
  return counts
}

/** Gives whole numbers below a bound, the same ones for the same seed. */
export function seededRandom(seed: number): (below: number) => number {
  let state = seed
  return (below) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
    return Math.floor((state / 2 ** 32) * below)
  }
}
