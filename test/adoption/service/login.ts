import { eq } from 'drizzle-orm'
import type { PostgresJsDatabase } from 'drizzle-orm/postgres-js'
import * as schema from './schema.ts'

export type Database = PostgresJsDatabase<typeof schema>

export async function findUser(db: Database, cookie = ''): Promise<{ id: number } | undefined> {
  const token = /(?:^|; )sid=(\w+)/.exec(cookie)?.[1] ?? ''
  const session = await db.query.sessions.findFirst({ where: eq(schema.sessions.token, token) })
  return session && { id: session.userId }
}
