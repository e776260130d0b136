import assert from 'node:assert'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Client } from '../contenders/contender.ts'
import { onOneKey } from '../load/jobs.ts'
import { sharedNow } from '../processes/clock.ts'
import { openingBalance } from '../work/job.ts'
import { addToTally, emptyTally } from '../work/tally.ts'

export interface Timetable {
  startAt: number
  everyMs: number
  events: number
}

/** Submits by the clock, whether or not earlier jobs have ended, so that a stall counts in full. */
export async function publish(client: Client, { startAt, everyMs, events }: Timetable) {
  const tally = emptyTally()
  /** When each event's job was due and when its outcome came, in the order of the events. */
  const dueAt: number[] = []
  const endedAt: number[] = []

  async function send(at: number): Promise<void> {
    const job = onOneKey()
    const outcome = await (await client.submit(job)).outcome()
    assert(outcome.status === 'committed', `Audit: a job was ${outcome.status}.`)
    addToTally(tally, job, outcome)
    const event = openingBalance - outcome.balance - 1
    dueAt[event] = at
    endedAt[event] = sharedNow()
  }

  const sent: Promise<void>[] = []
  for (let index = 0; index < events; index++) {
    const at = startAt + index * everyMs
    // A timer can fire early, which would shorten the delay.
    for (let now = sharedNow(); now < at; now = sharedNow()) await sleep(at - now)
    sent.push(send(at))
  }
  await Promise.all(sent)
  await client.close()
  return { dueAt, endedAt, tally }
}
