import { eq } from 'drizzle-orm'
import type { PgUpdateSetSource } from 'drizzle-orm/pg-core'
import type { Transaction } from 'inturn'
import { z } from 'zod'
import { accounts } from './tables.ts'

type Account = typeof accounts.$inferSelect

export const accountId = z.string().regex(/^[\w-]{1,64}$/, 'expected 1 to 64 of A-Z a-z 0-9 _ -')
export const cents = z.int().positive()

/** Past this, a JavaScript number no longer counts single cents. */
const maxBalanceCents = Number.MAX_SAFE_INTEGER

export function hasRoomFor(account: Account, cents: number): boolean {
  return cents <= maxBalanceCents - account.cents - account.reservedCents
}

// Handlers read an account and write it back with no row lock. That is safe because jobs that
// share a key run one at a time.

export async function readAccount(tx: Transaction, id: string): Promise<Account | undefined> {
  const [account] = await tx.select().from(accounts).where(eq(accounts.id, id))
  return account
}

export async function updateAccount(
  tx: Transaction,
  id: string,
  changes: PgUpdateSetSource<typeof accounts>,
): Promise<void> {
  await tx.update(accounts).set(changes).where(eq(accounts.id, id))
}
