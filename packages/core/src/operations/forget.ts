import {
  closePool,
  type DatabaseSource,
  type ForgetCounts,
  type ForgetSubject,
  forgetSubject,
  openAppPool,
} from '@inturn/db'
import { type App, defineApp } from '../definitions/app.ts'
import { watchedKey } from '../jobs/keys.ts'

/**
 * Erases the data in the ended jobs of a caller or a key. If an app is given, the key is normalized
 * as the app's resources spell it.
 */
export async function forget(
  {
    app = defineApp({ mutations: {} }),
    database,
  }: { app?: App | undefined; database: DatabaseSource },
  subject: ForgetSubject,
): Promise<ForgetCounts> {
  const canonical = 'key' in subject ? { key: watchedKey(app, subject.key) } : subject
  const pool = openAppPool(database, 1)
  try {
    return await forgetSubject(pool, canonical)
  } finally {
    await closePool(pool)
  }
}
