import {
  closePool,
  type DatabaseSource,
  type Forgotten,
  forgetSubject,
  openAppPool,
  type Subject,
} from '@inturn/db'
import { type App, defineApp } from '../definitions/app.ts'
import { watchedKey } from '../jobs/keys.ts'

/** Blanks what the ended jobs of a caller or key hold. With an app, a key is spelled as it does. */
export async function forget(
  {
    app = defineApp({ mutations: {} }),
    database,
  }: { app?: App | undefined; database: DatabaseSource },
  subject: Subject,
): Promise<Forgotten> {
  const spelled = 'key' in subject ? { key: watchedKey(app, subject.key) } : subject
  const pool = openAppPool(database, 1)
  try {
    return await forgetSubject(pool, spelled)
  } finally {
    await closePool(pool)
  }
}
