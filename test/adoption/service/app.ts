import { eq } from 'drizzle-orm'
import { defineApp, effect, mutation, reject, resource } from 'inturn'
import { z } from 'zod'
import { findUser } from './login.ts'
import * as schema from './schema.ts'

declare module 'inturn' {
  interface Register {
    schema: typeof schema
    caller: { id: number }
  }
}

const { accounts } = schema
const money = z
  .union([
    z.bigint(),
    z
      .string()
      .regex(/^\d{1,18}$/)
      .transform(BigInt),
  ])
  .pipe(z.bigint().positive())
export const input = z.object({ accountId: z.int(), amount: money })

export const withdraw = mutation({
  input,
  key: ({ accountId }) => `account:${accountId}`,
  events: { withdrawn: z.object({ balance: z.bigint() }) },
  async authorize({ accountId }, { caller, db }) {
    const account = await db.query.accounts.findFirst({ where: eq(accounts.id, accountId) })
    return account?.ownerId === caller.id
  },
  async run({ accountId, amount }, { tx, emit }) {
    const where = eq(accounts.id, accountId)
    const account = await tx.query.accounts.findFirst({ where, with: { owner: true } })
    if (!account || account.owner.isFrozen) return reject('closed')
    const balance = account.balanceMinor - amount
    if (balance < 0n) return reject('insufficient_funds', { available: account.balanceMinor })
    await tx.update(accounts).set({ balanceMinor: balance }).where(where)
    emit('withdrawn', { balance })
    return { balance }
  },
})

export const account = resource({ name: 'account', table: accounts })

export const deposit = account.mutation({
  input,
  on: ({ accountId }) => accountId,
  apply(state, { amount }) {
    state.balanceMinor += amount
    return state
  },
})

export const notify = effect({ input, internal: true, run: () => ({ at: new Date() }) })

export default defineApp({
  mutations: { withdraw, deposit, notify },
  schema,
  casing: 'snake_case',
  migrations: './drizzle',
  authenticate: ({ cookie }, { db }) => findUser(db, cookie),
  canWatch: () => true,
})
