import { inturnSlots, type Setup } from './contenders/contender.ts'
import type { Member } from './processes/crews.ts'
import { resetStores } from './stores/reset.ts'
import type { Bench } from './trial.ts'
import { auditOutcomes } from './work/audit.ts'

const jobs = 200_000

/** Runs real jobs under the held snapshot, once for the whole run. A resource gets there soonest. */
export async function leaveDeadRows({ stores, crews }: Bench): Promise<void> {
  console.error(`Running ${jobs} jobs under a held snapshot`)
  const { sql, url } = await stores.database('snapshot')
  const crew = await crews.of('inturn-resource', 1)
  const [worker] = crew.workers as [Member]
  const setup: Setup = {
    ...stores.urls,
    database: url,
    clients: 1_000,
    isContended: false,
    slots: inturnSlots,
    httpPort: 0,
  }
  await resetStores(sql, stores.redis)
  await worker.call('serve', setup)
  const tally = await crew.client.call('runUntimed', { setup, jobs })
  await worker.call('stopServing')
  await auditOutcomes(sql, tally)
  // Otherwise autovacuum would first do this during a window. It can remove none of the dead rows.
  await sql`vacuum analyze`
  await sql`checkpoint`
}
