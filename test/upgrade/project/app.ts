// An app as the manual of 0.1.0 says to write it. Every change to an account raises its version
// and adds an entry, from which the audit learns the order of the jobs.

import { eq } from 'drizzle-orm'
import { bigint, integer, pgTable, text } from 'drizzle-orm/pg-core'
import { defineApp, mutation, reject, resource } from 'inturn'
import { z } from 'zod'

const accounts = pgTable('accounts', {
  id: text().primaryKey(),
  cents: integer().notNull(),
  version: integer().notNull(),
})

const entries = pgTable('entries', {
  account: text().notNull(),
  version: integer().notNull(),
  job: text().notNull(),
  cents: integer().notNull(),
  balance: integer().notNull(),
  pid: integer().notNull(),
  at: bigint({ mode: 'number' }).notNull(),
})

/** Changes the account in memory, and returns the entry for that change. */
function book(account: typeof accounts.$inferSelect, cents: number, job: string) {
  account.cents += cents
  account.version += 1
  const { id, version, cents: balance } = account
  return { account: id, version, job, cents, balance, pid: process.pid, at: Date.now() }
}

const change = {
  input: z.object({ id: z.string(), cents: z.int(), reference: z.string().optional() }),
  key: ({ id }) => `account:${id}`,
  async run({ id, cents }, { tx, job, emit }) {
    const [account] = await tx.select().from(accounts).where(eq(accounts.id, id))
    if (!account) throw new Error(`There is no account ${id}.`)
    if (account.cents + cents < 0) return reject('insufficient_funds')
    await tx.insert(entries).values(book(account, cents, job.id))
    await tx
      .update(accounts)
      .set({ cents: account.cents, version: account.version })
      .where(eq(accounts.id, id))
    emit('booked', { job: job.id })
    return { balance: account.cents }
  },
}

const transfer = resource({ name: 'account', table: accounts }).mutation({
  input: z.object({ from: z.string(), to: z.string(), cents: z.int().positive() }),
  on: ({ from, to }) => [from, to],
  apply([from, to], { cents }, { job, insert, emit }) {
    if (from.cents < cents) return reject('insufficient_funds')
    insert(entries, [book(from, -cents, job.id), book(to, cents, job.id)])
    for (const { id } of [from, to]) emit('booked', { job: job.id }, { key: `account:${id}` })
    return { balance: from.cents }
  },
})

export default defineApp({
  mutations: {
    adjust: mutation(change),
    topUp: mutation({ ...change, dedupeBy: ({ reference }) => reference }),
    transfer,
  },
  authenticate: () => ({ id: 'teller' }),
  canWatch: () => true,
  migrations: './drizzle',
})
