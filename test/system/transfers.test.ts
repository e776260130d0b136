import { fromClients, range, seededRandom, tally } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

const system = shareSystem({ app: 'examples/bank/app.ts' })

async function openAccounts(prefix: string, count: number, cents: number) {
  const ids = range(count).map((index) => `${prefix}-${index}`)
  for (const id of ids) await system.sql`insert into accounts (id, cents) values (${id}, ${cents})`
  return ids
}

async function balancesOf(ids: string[]): Promise<Record<string, number>> {
  const rows = await system.sql`select id, cents::int from accounts where id = any(${ids}::text[])`
  return Object.fromEntries(rows.map(({ id, cents }) => [id, cents]))
}

function pickPair(ids: string[], random: (below: number) => number) {
  const from = random(ids.length)
  return { from: ids[from], to: ids[(from + 1 + random(ids.length - 1)) % ids.length] }
}

test('random transfers end exactly as a serial replay in the order of sending', async () => {
  const random = seededRandom(1)
  const ids = await openAccounts('replay', 5, 300)
  const transfers = range(200).map(() => ({ ...pickPair(ids, random), cents: 1 + random(250) }))

  // Batches outrun the workers, so that lines form. Money is short, so that order decides outcomes.
  const accepted = []
  for (let start = 0; start < transfers.length; start += 20) {
    const jobs = transfers
      .slice(start, start + 20)
      .map((input) => ({ mutation: 'transfer', input }))
    accepted.push(...(await system.post('/mutations', { jobs })).body.jobs)
  }
  const jobs = await fromClients(16, accepted.length, (index) => system.outcome(accepted[index]))

  const balances = Object.fromEntries(ids.map((id) => [id, 300]))
  const replay = transfers.map(({ from, to, cents }) => {
    if (balances[from] < cents) {
      return { error: { code: 'insufficient_funds', detail: { available: balances[from] } } }
    }
    balances[from] -= cents
    balances[to] += cents
    return { result: { balance: balances[from] } }
  })
  expect(jobs).toMatchObject(replay)
  expect(Object.keys(tally(jobs))).toHaveLength(2)
  expect(await balancesOf(ids)).toEqual(balances)
})

test('transfers from 16 clients keep the total and each key’s order, with no deadlock', async () => {
  const { sql } = system
  const random = seededRandom(2)
  const ids = await openAccounts('crowd', 4, 100_000)

  // Each transfer has an amount of its own, which names it in the ledger.
  let clock = 0
  const sent = await fromClients(16, 240, async (index) => {
    const input = { ...pickPair(ids, random), cents: index + 1 }
    const sentAt = clock++
    const { id } = await system.submit('transfer', input)
    return { ...input, id, sentAt, acceptedAt: clock++ }
  })
  const jobs = await fromClients(16, sent.length, (index) => system.outcome(sent[index]))
  expect(tally(jobs)).toEqual({ committed: 240 })
  expect(jobs.filter((job) => job.attempts !== 1)).toEqual([])

  const balances = await balancesOf(ids)
  expect(Object.values(balances).reduce((sum, cents) => sum + cents)).toBe(400_000)
  for (const id of ids) {
    const moves = await sql`
      select abs(cents)::int as cents from ledger where account_id = ${id} order by line`
    const applied = moves.map(({ cents }) => sent[cents - 1])
    expect(applied.toSorted((a, b) => a.cents - b.cents)).toEqual(
      sent.filter(({ from, to }) => from === id || to === id),
    )
    const overtaken = applied.filter((transfer, position) =>
      applied.slice(0, position).some((before) => before.sentAt > transfer.acceptedAt),
    )
    expect(overtaken).toEqual([])
    const gain = applied.reduce((sum, { to, cents }) => sum + (to === id ? cents : -cents), 0)
    expect(balances[id]).toBe(100_000 + gain)
  }

  // A deadlock is retried for free, so only Postgres would know of one.
  const [{ deadlocks }] = await sql`
    select deadlocks::int from pg_stat_database where datname = current_database()`
  expect(deadlocks).toBe(0)
})
