import { setTimeout as sleep } from 'node:timers/promises'
import { eq, inArray, sql } from 'drizzle-orm'
import { defineApp, type HandlerContext, mutation, reject, resource } from 'inturn'
import { Redis } from 'ioredis'
import { z } from 'zod'
import { obeyOrders } from './orders.ts'
import { accounts, entries } from './tables.ts'

const input = z.object({
  label: z.string(),
  accounts: z.array(z.string()),
  cents: z.int(),
  throws: z.int(),
  idleMs: z.int(),
  queryMs: z.int(),
})

/** Called before a job throws or refuses, so that each undone run has events to lose. */
function announce(
  label: string,
  after: (typeof accounts.$inferSelect)[],
  { job: { attempt }, emit }: Pick<HandlerContext, 'job' | 'emit'>,
) {
  emit('began', { label, attempt })
  for (const { id, ...state } of after) {
    emit('moved', { label, attempt, ...state }, { key: `account:${id}` })
  }
}

/**
 * Adds `cents` times its sign to each account. It reads without a lock and writes before it throws
 * or refuses, so only inturn stands between it and a wrong balance.
 */
function moving(signs: number[]) {
  async function run(order: z.output<typeof input>, { tx, job, emit }: HandlerContext) {
    const rows = await tx.select().from(accounts).where(inArray(accounts.id, order.accounts))
    const before = order.accounts.flatMap((id) => rows.filter((row) => row.id === id))
    if (order.idleMs) await sleep(order.idleMs)

    const after = before.map(({ id, cents, version }, index) => ({
      id,
      cents: cents + signs[index] * order.cents,
      version: version + 1,
    }))
    for (const { id, ...state } of after) {
      await tx.update(accounts).set(state).where(eq(accounts.id, id))
      await tx.insert(entries).values({ label: order.label, account: id, ...state })
    }
    announce(order.label, after, { job, emit })
    if (order.queryMs) await tx.execute(sql`select pg_sleep(${order.queryMs / 1_000})`)

    if (job.attempt <= order.throws) throw new Error('As scripted.')
    return after.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : after
  }

  const key = (order: z.output<typeof input>) => order.accounts.map((id) => `account:${id}`)
  return mutation({ input, key, run, maxAttempts: 3, backoffMs: 10 })
}

const byTable = resource({ name: 'account', table: accounts })

const byHand = resource({
  name: 'account',
  async load(tx, ids) {
    const rows = await tx.select().from(accounts).where(inArray(accounts.id, ids))
    return new Map(rows.map((row) => [row.id, row]))
  },
  async save(tx, changed) {
    for (const { id, after } of changed)
      await tx.update(accounts).set(after).where(eq(accounts.id, id))
  },
})

/** The same on a resource. It too changes the state before it throws or refuses. */
function movingInMemory(account: typeof byTable, signs: number[]) {
  return account.mutation({
    input,
    on: (order) => order.accounts,
    maxAttempts: 3,
    backoffMs: 10,
    apply(rows, order, { job, insert, emit }) {
      const before = structuredClone(rows)
      for (const [index, row] of rows.entries()) {
        row.cents += signs[index] * order.cents
        row.version += 1
        insert(entries, {
          label: order.label,
          account: row.id,
          cents: row.cents,
          version: row.version,
        })
      }
      announce(order.label, rows, { job, emit })
      if (job.attempt <= order.throws) throw new Error('As scripted.')
      return rows.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : rows
    },
  })
}

export default defineApp({
  mutations: {
    deposit: moving([1]),
    withdraw: moving([-1]),
    transfer: moving([-1, 1]),
    credit: movingInMemory(byTable, [1]),
    debit: movingInMemory(byHand, [-1]),
    pay: movingInMemory(byTable, [-1, 1]),
  },
  migrations: './drizzle',
  canWatch: () => true,
})

const { CHAOS_SENTINEL, CHAOS_ORDERS } = process.env

export const connections = CHAOS_SENTINEL
  ? { redis: () => new Redis(JSON.parse(CHAOS_SENTINEL)) }
  : {}

if (CHAOS_ORDERS) obeyOrders(CHAOS_ORDERS)
