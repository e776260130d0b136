import {
  type Actor,
  byCode,
  closePool,
  type DatabaseSource,
  type ForgetCounts,
  type ForgetSubject,
  findSchedulesOf,
  forgetInActions,
  forgetSubject,
  openAppPool,
} from '@inturn/db'
import { type App, defineApp } from '../definitions/app.ts'
import { watchedKey } from '../jobs/keys.ts'

/**
 * Erases the data in the ended jobs of a caller or a key. If an app is given, the key is normalized
 * as the app's resources spell it. The subject's schedules are left to run, and are returned by id.
 */
export async function forget(
  {
    app = defineApp({ mutations: {} }),
    database,
  }: { app?: App | undefined; database: DatabaseSource },
  subject: ForgetSubject,
  by: Actor = byCode,
): Promise<ForgetCounts & { schedules: string[] }> {
  const canonical = 'key' in subject ? { key: watchedKey(app, subject.key) } : subject
  const pool = openAppPool(database, 1)
  try {
    const counts = await forgetSubject(pool, canonical)
    await forgetInActions(pool, canonical, { count: counts.jobs, by })
    return { ...counts, schedules: await findSchedulesOf(pool, canonical) }
  } finally {
    await closePool(pool)
  }
}
