import { BulkRunner, continueBulkRunsEveryMs } from '@inturn/core'
import { pruneOperatorRecords } from '@inturn/db'
import { type MaintenanceParts, runPeriodically } from './periodic.ts'

/** Continues an operator's bulk run whose process has died, and deletes old runs and actions. */
export async function runBulkRuns(parts: MaintenanceParts): Promise<void> {
  const { stores, stopped } = parts
  const runner = new BulkRunner(stores.pool, stores)
  stopped.addEventListener('abort', () => void runner.close(), { once: true })
  async function work(): Promise<boolean> {
    await pruneOperatorRecords(stores.pool)
    await runner.continueStalled()
    return false
  }
  await runPeriodically(parts, { name: 'bulk', everyMs: continueBulkRunsEveryMs, work })
}
