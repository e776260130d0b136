import { migratedDatabase } from '@inturn/test-support/stores'
import postgres from 'postgres'
import { expect, onTestFinished, test, vi } from 'vitest'
import { pauseKey } from './pauses.ts'

test('a key can be paused twice at once, also where the default is serializable', async () => {
  const connection = { default_transaction_isolation: 'serializable' }
  const sql = postgres(await migratedDatabase(), { connection })
  onTestFinished(() => sql.end({ timeout: 0 }))
  const { second } = await sql.begin(async (first) => {
    const [{ pid }] = await first`
      insert into inturn.pauses (key) values ('k') returning pg_backend_pid() as pid`
    const second = pauseKey(sql, 'k').catch((error) => error)
    const blocked = () =>
      sql`select from pg_stat_activity where ${pid} = any(pg_blocking_pids(pid))`
    await vi.waitUntil(async () => (await blocked()).length > 0, { timeout: 10_000, interval: 10 })
    return { second }
  })
  expect(await second).toBeUndefined()
})
