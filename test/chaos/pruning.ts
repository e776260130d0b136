// What a run with a short retention does besides.
import { setTimeout as sleep } from 'node:timers/promises'
import { drizzle } from 'drizzle-orm/postgres-js'
import { fenced, StaleFenceError } from 'inturn/db'
import type { Sql } from 'postgres'
import type { Pruning } from './history.ts'
import { readLastPrunedKey } from './rig/records.ts'
import type { Sender } from './sender.ts'
import { pennyFor, sleepyIds } from './workload.ts'

/** Each job is pending for longer than the retention, and its key idle until it has no event left. */
export async function sendLongDelays(sender: Sender, retentionMs: number, finishing: AbortSignal) {
  await Promise.all(
    sleepyIds.map(async (account) => {
      for (let count = 0; !finishing.aborted; count++) {
        const delayMs = count === 0 ? undefined : Math.round(1.5 * retentionMs)
        const operation = { ...pennyFor(account, `${account}-${count}`), delayMs }
        await sender.follow(operation, await sender.submit(operation))
      }
    }),
  )
}

/** Plays a holder who slept through a later lease, and through the pruning of the key's row. */
export async function tryStaleFences(
  sql: Sql,
  tries: Pruning['staleFences'],
  finishing: AbortSignal,
): Promise<void> {
  const db = drizzle(sql)
  while (!finishing.aborted) {
    await sleep(300)
    const pruned = await readLastPrunedKey(sql).catch(() => undefined)
    if (!pruned) continue
    const { key, fence } = pruned
    const { signal } = new AbortController()
    const lease = { keys: [key], fence: fence - 1, signal, yieldTo: async () => {} }
    await db
      .transaction(async (tx) => {
        await fenced(tx, lease)
        tries.push({ key, admitted: true })
        tx.rollback()
      })
      .catch((error) => error instanceof StaleFenceError && tries.push({ key, admitted: false }))
  }
}
