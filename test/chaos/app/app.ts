import { setTimeout as sleep } from 'node:timers/promises'
import { eq, inArray, sql } from 'drizzle-orm'
import {
  type ApplyContext,
  defineApp,
  effect,
  type HandlerContext,
  type Mutation,
  mutation,
  type OnEndContext,
  reject,
  resource,
} from 'inturn'
import { Redis } from 'ioredis'
import { z } from 'zod'
import { recordingRuns } from './limited.ts'
import { obeyOrders } from './orders.ts'
import { mendedAs, noteRun, now, release } from './outside.ts'
import { schedules, tick } from './schedules.ts'
import { accounts, counters, entries, increments } from './tables.ts'

export { routes } from './routes.ts'

const input = z.object({
  label: z.string(),
  accounts: z.array(z.string()),
  cents: z.int(),
  throws: z.int(),
  idleMs: z.int(),
  queryMs: z.int(),
  counter: z.string().optional(),
  broken: z.boolean().optional(),
  commits: z.int().optional(),
  parentRanAt: z.number().optional(),
  get followUp() {
    return z.object({ mutation: z.string(), input, delayMs: z.int().optional() }).optional()
  },
})

type Script = z.output<typeof input>
type Account = typeof accounts.$inferSelect

/** These leave out the job's counter on purpose, which makes them the wrong keys for that row. */
const keysOf = (order: Script) => order.accounts.map((id) => `account:${id}`)
const retrying = { maxAttempts: 3, backoffMs: 10 }
const grouped = { groupCommit: true }
const pausing = { maxAttempts: 1, onFailure: 'pause' } as const

/** Its input is all that the auditor needs, so it does nothing. */
const noteEnd = mutation({
  input: z.object({ jobId: z.string(), jobStatus: z.string() }),
  key: ({ jobId }) => `end:${jobId}`,
  run() {},
})
const notingEnd = {
  onEnd: (job: { id: string; status: string }, { submit }: OnEndContext) =>
    submit(noteEnd, { jobId: job.id, jobStatus: job.status }),
}

/** Version 2 counts in tenths of a cent. Either's input fits the other's schema, and would be misread. */
const unitsPerCent = release === 2 ? 10 : 1
const inUnits = (order: Script): Script => ({ ...order, cents: order.cents * unitsPerCent })
const versioned =
  release === 2 ? { version: 2, upgrade: (old: unknown) => inUnits(old as Script) } : {}

type CommonContext = Pick<HandlerContext, 'job' | 'submit' | 'schedule'>

/** Starts a run. Its follow-up and schedule come first, so that each undone run has them to lose. */
function begin(order: Script, { job, submit, schedule }: CommonContext) {
  const ranAt = now()
  if (order.followUp) {
    const { mutation: name, input: next, delayMs } = order.followUp
    const shaped = name === 'bonus' || name === 'tip' ? inUnits(next) : next
    submit(mutations[name], { ...shaped, parentRanAt: ranAt }, { delayMs })
  }
  const mended = order.broken ? mendedAs(order.label) : order.label
  const label = mended ?? order.label
  const { commits } = order
  if (commits) schedule(label, tick, { schedule: label, commits }, { everyMs: 1_000 })
  return { label, ranAt, throws: !mended || job.attempt <= order.throws }
}

/** Called before a job throws or refuses, so that each undone run has events to lose. */
function announce(
  label: string,
  after: Account[],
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
function moveInTables(signs: number[], units = 1) {
  return async (order: Script, context: HandlerContext) => {
    const { tx } = context
    const { label, ranAt, throws } = begin(order, context)
    const rows = await tx.select().from(accounts).where(inArray(accounts.id, order.accounts))
    const before = order.accounts.flatMap((id) => rows.filter((row) => row.id === id))
    const [counter] = order.counter
      ? await tx.select().from(counters).where(eq(counters.id, order.counter))
      : []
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
    if (counter) {
      await tx
        .update(counters)
        .set({ count: counter.count + 1 })
        .where(eq(counters.id, counter.id))
      await tx.insert(increments).values({ counter: counter.id, label })
    }
    announce(label, after, context)
    if (order.queryMs) await tx.execute(sql`select pg_sleep(${order.queryMs / 1_000})`)

    if (throws) throw new Error('As scripted.')
    return after.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : after
  }
}

function moving(signs: number[], options = {}) {
  return mutation({ input, key: keysOf, run: moveInTables(signs), ...retrying, ...options })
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

/** Each account's state has its own copy of the counters, which are read without a lock. */
const withCounters = resource({
  name: 'account',
  async load(tx, ids) {
    const rows = await tx.select().from(accounts).where(inArray(accounts.id, ids))
    const shared = await tx.select().from(counters)
    const counts = Object.fromEntries(shared.map(({ id, count }) => [id, count]))
    return new Map(rows.map((row) => [row.id, { row, counts: { ...counts } }]))
  },
  async save(tx, changed) {
    for (const { id, after } of changed) {
      await tx.update(accounts).set(after.row).where(eq(accounts.id, id))
    }
    const loaded = changed[0]?.before.counts ?? {}
    for (const id of Object.keys(loaded).sort()) {
      const added = changed.reduce((sum, { after }) => sum + after.counts[id] - loaded[id], 0)
      if (added === 0) continue
      await tx
        .update(counters)
        .set({ count: loaded[id] + added })
        .where(eq(counters.id, id))
    }
  },
})

/** The same as `moveInTables`, in memory. It too changes the state before it throws or refuses. */
function applying(signs: number[], units = 1) {
  return (rows: Account[], order: Script, context: ApplyContext) => {
    const { label, ranAt, throws } = begin(order, context)
    const before = structuredClone(rows)
    for (const [index, row] of rows.entries()) {
      row.cents += (signs[index] * order.cents) / units
      row.version += 1
      const { id, ...state } = row
      context.insert(entries, { label, account: id, ...state, ranAt, release })
    }
    if (order.counter) context.insert(increments, { counter: order.counter, label })
    announce(label, rows, context)
    if (throws) throw new Error('As scripted.')
    return rows.some(({ cents }) => cents < 0) ? reject('insufficient_funds', before) : rows
  }
}

const onAccounts = { input, on: (order: Script) => order.accounts, ...retrying }

function movingInMemory(account: typeof byTable, signs: number[], options = {}, units = 1) {
  return account.mutation({ ...onAccounts, ...options, apply: applying(signs, units) })
}

const reward = withCounters.mutation({
  ...onAccounts,
  ...notingEnd,
  apply([{ row, counts }], order, context) {
    if (order.counter) counts[order.counter] += 1
    return applying([1])([row], order, context)
  },
})

/** Its result names the run that gave it. It heeds no signal, as outside work may not. */
async function callOutside(order: Script, context: CommonContext) {
  const { label, ranAt, throws } = begin(order, context)
  noteRun({ label, jobId: context.job.id, ranAt })
  // One without a key holds up no other job, so it can last until a fault strikes.
  await sleep(order.accounts.length > 0 ? order.idleMs + order.queryMs : 8 * order.cents)
  if (throws) throw new Error('As scripted.')
  return { ranAt }
}

const bonus = mutation({
  input,
  key: keysOf,
  limit: { concurrency: 1, rate: { max: 2, perMs: 250 } },
  run: recordingRuns('bonus', moveInTables([1], unitsPerCent)),
  ...retrying,
  ...versioned,
})

const ping = effect({
  input,
  limit: { concurrency: 2, by: ({ cents }) => cents % 2 },
  run: recordingRuns('ping', callOutside),
  ...retrying,
  ...notingEnd,
})

const mutations: Record<string, Mutation> = {
  deposit: moving([1], grouped),
  withdraw: moving([-1]),
  transfer: moving([-1, 1]),
  wire: moving([-1, 1], { ...grouped, ...notingEnd }),
  credit: movingInMemory(byTable, [1]),
  debit: movingInMemory(byHand, [-1]),
  pay: movingInMemory(byTable, [-1, 1]),
  reward,
  bonus,
  tip: movingInMemory(byTable, [1], versioned, unitsPerCent),
  settle: moving([-1, 1], pausing),
  remit: movingInMemory(byTable, [-1, 1], pausing),
  notify: effect({ input, key: keysOf, run: callOutside, ...retrying }),
  ping,
  noteEnd,
  tick,
}

export default defineApp({
  mutations,
  schedules,
  migrations: './drizzle',
  canWatch: () => true,
})

const { CHAOS_SENTINEL, CHAOS_ORDERS } = process.env

export const connections = CHAOS_SENTINEL
  ? { redis: () => new Redis(JSON.parse(CHAOS_SENTINEL)) }
  : {}

if (CHAOS_ORDERS) obeyOrders(CHAOS_ORDERS)
