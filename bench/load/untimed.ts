import type { Client } from '../contenders/contender.ts'
import type { Tally } from '../work/tally.ts'
import { Clients } from './clients.ts'
import { onAnyKey } from './jobs.ts'

/** Runs at least this many jobs on many keys, to bring the stores or a worker into a used state. */
export async function runUntimed(client: Client, count: number, jobs: number): Promise<Tally> {
  const clients = new Clients(client)
  await new Promise<void>((resolve) => {
    void clients.start(count, onAnyKey, () => {
      if (clients.tally.accepted >= jobs) resolve()
    })
  })
  await clients.stop()
  await client.close()
  return clients.tally
}
