import { setTimeout as sleep } from 'node:timers/promises'
import { eq, inArray, sql } from 'drizzle-orm'
import {
  defineApp,
  effect,
  type HandlerContext,
  type Mutation,
  mutation,
  reject,
  resource,
} from 'inturn'
import { Redis } from 'ioredis'
import { z } from 'zod'
import { obeyOrders } from './orders.ts'
import { mendedAs, noteRun, now, release } from './outside.ts'
import { accounts, entries } from './tables.ts'

export { routes } from './routes.ts'

const input = z.object({
  label: z.string(),
  accounts: z.array(z.string()),
  cents: z.int(),
  throws: z.int(),
  idleMs: z.int(),
  queryMs: z.int(),
  broken: z.boolean().optional(),
  parentRanAt: z.number().optional(),
  get followUp() {
    return z.object({ mutation: z.string(), input, delayMs: z.int().optional() }).optional()
  },
})

type Script = z.output<typeof input>

const keysOf = (order: Script) => order.accounts.map((id) => `account:${id}`)
const retrying = { maxAttempts: 3, backoffMs: 10 }
const pausing = { maxAttempts: 1, onFailure: 'pause' } as const

/** Version 2 counts in tenths of a cent. Either's input fits the other's schema, and would be misread. */
const unitsPerCent = release === 2 ? 10 : 1
const inUnits = (order: Script): Script => ({ ...order, cents: order.cents * unitsPerCent })
const versioned =
  release === 2 ? { version: 2, upgrade: (old: unknown) => inUnits(old as Script) } : {}

/** Starts a run. Its follow-up comes first, so that each undone run has one to lose. */
function begin(order: Script, { job, submit }: Pick<HandlerContext, 'job' | 'submit'>) {
  const ranAt = now()
  if (order.followUp) {
    const { mutation: name, input: next, delayMs } = order.followUp
    const shaped = name === 'bonus' || name === 'tip' ? inUnits(next) : next
    submit(mutations[name], { ...shaped, parentRanAt: ranAt }, { delayMs })
  }
  const label = order.broken ? mendedAs(order.label) : order.label
  return { label: label ?? order.label, ranAt, throws: !label || job.attempt <= order.throws }
}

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
function moving(signs: number[], options = {}, units = 1) {
  async function run(order: Script, context: HandlerContext) {
    const { tx } = context
    const { label, ranAt, throws } = begin(order, context)
    const rows = await tx.select().from(accounts).where(inArray(accounts.id, order.accounts))
    const before = order.accounts.flatMap((id) => rows.filter((row) => row.id === id))
    if (order.idleMs) await sleep(order.idleMs)

    const after = before.map(({ id, cents, version }, index) => ({
      id,
      cents: cents + (signs[index] * order.cents) / units,
      version: version + 1,
    }))
    for (const { id, ...state } of after) {
      await tx.update(accounts).set(state).where(eq(accounts.id, id))
      await tx.insert(entries).values({ label, account: id, ...state, ranAt, release })
    }
    announce(label, after, context)
    if (order.queryMs) await tx.execute(sql`select pg_sleep(${order.queryMs / 1_000})`)

    if (throws) throw new Error('As scripted.')
    return after.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : after
  }

  return mutation({ input, key: keysOf, run, ...retrying, ...options })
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
function movingInMemory(account: typeof byTable, signs: number[], options = {}, units = 1) {
  return account.mutation({
    input,
    on: (order) => order.accounts,
    ...retrying,
    ...options,
    apply(rows, order, context) {
      const { label, ranAt, throws } = begin(order, context)
      const before = structuredClone(rows)
      for (const [index, row] of rows.entries()) {
        row.cents += (signs[index] * order.cents) / units
        row.version += 1
        const { id, ...state } = row
        context.insert(entries, { label, account: id, ...state, ranAt, release })
      }
      announce(label, rows, context)
      if (throws) throw new Error('As scripted.')
      return rows.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : rows
    },
  })
}

/** Its result names the run that gave it. It heeds no signal, as outside work may not. */
async function callOutside(order: Script, context: Pick<HandlerContext, 'job' | 'submit'>) {
  const { label, ranAt, throws } = begin(order, context)
  noteRun({ label, jobId: context.job.id, ranAt })
  // One without a key holds up no other job, so it can last until a fault strikes.
  await sleep(order.accounts.length > 0 ? order.idleMs + order.queryMs : 8 * order.cents)
  if (throws) throw new Error('As scripted.')
  return { ranAt }
}

const mutations: Record<string, Mutation> = {
  deposit: moving([1]),
  withdraw: moving([-1]),
  transfer: moving([-1, 1]),
  credit: movingInMemory(byTable, [1]),
  debit: movingInMemory(byHand, [-1]),
  pay: movingInMemory(byTable, [-1, 1]),
  bonus: moving([1], versioned, unitsPerCent),
  tip: movingInMemory(byTable, [1], versioned, unitsPerCent),
  settle: moving([-1, 1], pausing),
  remit: movingInMemory(byTable, [-1, 1], pausing),
  notify: effect({ input, key: keysOf, run: callOutside, ...retrying }),
  ping: effect({ input, run: callOutside, ...retrying }),
}

export default defineApp({
  mutations,
  migrations: './drizzle',
  canWatch: () => true,
})

const { CHAOS_SENTINEL, CHAOS_ORDERS } = process.env

export const connections = CHAOS_SENTINEL
  ? { redis: () => new Redis(JSON.parse(CHAOS_SENTINEL)) }
  : {}

if (CHAOS_ORDERS) obeyOrders(CHAOS_ORDERS)
