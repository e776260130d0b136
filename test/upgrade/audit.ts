import { expect } from 'vitest'
import { type Accepted, accountIds, openingCents } from './load.ts'

/** Compares what the clients sent and were told with what the app's tables hold. */
export async function audit(sql, { accepted, events, errors }): Promise<void> {
  expect(errors, 'errors that reached a client').toEqual([])
  const jobs = new Map<string, Accepted>(accepted.map((job) => [job.id, job]))
  expect(jobs.size, 'each request has a job of its own').toBe(accepted.length)
  expect(
    accepted.filter(({ id, resentIds }) => resentIds.some((other) => other !== id)),
    'resends that got another job',
  ).toEqual([])
  expect(new Set(accepted.map(({ ended }) => ended.status))).toEqual(
    new Set(['committed', 'rejected']),
  )

  for (const id of accountIds) {
    const entries = await sql`select * from entries where account = ${id} order by version`
    const committed = accepted.filter((job) => job.ended.status === 'committed' && job.changes[id])
    expect(
      entries.map(({ job }) => job).sort(),
      `each committed job of ${id} was applied once, and no other job`,
    ).toEqual(committed.map((job) => job.id).sort())

    let balance = openingCents
    let latestSentAt = 0
    for (const [index, entry] of entries.entries()) {
      const { changes, options, sentAt, acceptedAt, ended } = jobs.get(entry.job)
      const where = `job ${entry.job} on ${id}`
      balance += changes[id]
      expect(entry, where).toMatchObject({ version: index + 1, cents: changes[id], balance })
      expect(balance, where).toBeGreaterThanOrEqual(0)
      if (Object.keys(changes)[0] === id) expect(ended.result, where).toEqual({ balance })
      if (options.delayMs) {
        expect(Number(entry.at), `${where} waited`).toBeGreaterThanOrEqual(sentAt + options.delayMs)
      } else {
        // No job that was sent after this one had been accepted may have run before it.
        expect(acceptedAt, `${where} kept its place`).toBeGreaterThanOrEqual(latestSentAt)
      }
      latestSentAt = Math.max(latestSentAt, sentAt)
    }
    expect([...(await sql`select cents from accounts where id = ${id}`)]).toEqual([
      { cents: balance },
    ])
    await expect
      .poll(() => events[id], { timeout: 30_000, message: `the events of ${id}` })
      .toEqual(entries.map(({ version, job }) => ({ number: version, job })))
  }
}
