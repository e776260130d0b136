import { setTimeout as sleep } from 'node:timers/promises'
import postgres from 'postgres'
import { openingBalance } from '../work/job.ts'
import { emptyTally } from '../work/tally.ts'
import { onAnyKey } from './jobs.ts'
import type { Load } from './load.ts'

const countEveryMs = 100

/**
 * A client at the back of a million jobs would outwait the window. So this counts the jobs that end,
 * and submits one for each: the backlog stands, and the cost of accepting is still paid.
 */
export const standingBacklog: Load = async ({ client, setup, warmUpMs, windowMs, onWindow }) => {
  const sql = postgres(setup.database, { max: 1, connection: { application_name: 'referee' } })
  const submits: Promise<unknown>[] = []

  async function replaceEndedFor(ms: number): Promise<{ ended: number; at: number }> {
    const until = performance.now() + ms
    for (;;) {
      await sleep(countEveryMs)
      const [{ ended }] = await sql<[{ ended: number }]>`
        select sum(${openingBalance}::int - balance)::int as ended from accounts`
      const at = performance.now()
      const isMoving = ended > submits.length
      while (submits.length < ended) submits.push(client.submit(onAnyKey()))
      if (at >= until && isMoving) return { ended, at }
    }
  }

  const opened = await replaceEndedFor(warmUpMs)
  onWindow('opened')
  const closed = await replaceEndedFor(windowMs)
  onWindow('closed')
  await Promise.all([...submits, sql.end()])
  return {
    jobs: closed.ended - opened.ended,
    seconds: (closed.at - opened.at) / 1_000,
    latenciesMs: [],
    tally: emptyTally(),
  }
}
