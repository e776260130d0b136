import { builtCommand, succeed } from '@inturn/test-support/command'
import { atOnce, range } from '@inturn/test-support/crowd'
import { freshFolder, startRedis } from '@inturn/test-support/stores'
import { startSystem } from '@inturn/test-support/system'
import { expect, onTestFinished, test } from 'vitest'
import { type Mishap, startPaymentServer } from '../../examples/bank/payments/server.ts'

const patiently = { timeout: 30_000, interval: 20 }

/** What the first request for each kind of card meets. */
const mishaps: Record<string, Mishap | undefined> = {
  sound: undefined,
  failing: 'fail',
  lossy: 'lose_reply',
  stalling: 'stall',
}

test('with workers killed and Redis emptied part-way, each card is charged once and credited once', async () => {
  const asked: string[] = []
  await using payments = await startPaymentServer((card, attempt) => {
    asked.push(card)
    return attempt === 1 ? mishaps[card.split('-')[0]] : undefined
  })
  const timesAsked = (card: string) => asked.filter((other) => other === card).length
  const redis = await startRedis({ directory: await freshFolder() })
  onTestFinished(() => redis.stop())
  await using system = await startSystem({
    app: 'examples/bank/app.ts',
    apis: 1,
    workers: 2,
    leaseMs: 1_000,
    redis: redis.url,
    env: { PAYMENTS_URL: payments.url },
  })
  const { sql } = system
  const killWorkers = () => Promise.all(system.workers.map((worker) => worker.kill()))
  const startWorkers = () => atOnce(2, () => system.startWorker())

  // Each top-up is its own power of two, so a balance shows which were credited, and how often.
  const orders = range(24).map((index) => ({
    accountId: ['alice', 'bob', 'carol'][index % 3],
    card: `${Object.keys(mishaps)[index % 4]}-${index}`,
    cents: 2 ** index,
  }))
  const send = (some: typeof orders) => Promise.all(some.map((it) => system.submit('topUp', it)))
  await sql`update accounts set cents = 0`

  // Killed with the receipt in hand: a trigger holds the commit of a charge's outcome.
  await sql.unsafe(`
    create function wait_for_test() returns trigger language plpgsql as
      'begin perform pg_advisory_xact_lock(7); return new; end';
    create trigger hold_commit before update on inturn.jobs for each row
      when (new.mutation = 'chargeTopUp' and new.status = 'committed')
      execute function wait_for_test()`)
  await sql.begin(async (tx) => {
    await tx`select pg_advisory_xact_lock(7)`
    await send(orders.slice(0, 1))
    const waiting = () => sql`
      select pid from pg_locks join pg_database on oid = database
      where datname = current_database() and objid = 7 and not granted`
    await expect.poll(waiting, patiently).toHaveLength(1)
    await killWorkers()
    // Its COMMIT may be on the way already. A crash a moment earlier would have lost it.
    await sql`select pg_terminate_backend(pid) from (${waiting()}) as held`
    await expect.poll(waiting, patiently).toHaveLength(0)
  })
  await sql`drop trigger hold_commit on inturn.jobs`
  expect(payments.charges).toHaveLength(1)
  expect(await sql`select status from top_ups`).toEqual([{ status: 'reserved' }])

  // Killed while the provider has charged and not yet answered, and then Redis forgets it all.
  await startWorkers()
  await send(orders.slice(1, 12))
  await expect.poll(() => timesAsked('stalling-11'), patiently).toBeGreaterThan(0)
  await killWorkers()
  await system.redis.flushall()

  // Redis is emptied under workers that are alive, and whose leases go with it.
  await startWorkers()
  await send(orders.slice(12))
  await expect.poll(() => timesAsked('stalling-23'), patiently).toBeGreaterThan(0)
  await system.redis.flushall()

  const pending = () => sql`select mutation from inturn.jobs where status = 'pending'`
  await expect.poll(pending, patiently).toHaveLength(0)

  for (const card of ['sound-0', 'stalling-11', 'stalling-23']) {
    expect(timesAsked(card), card).toBeGreaterThan(1)
  }
  const charges = payments.charges.toSorted((a, b) => a.cents - b.cents)
  expect(charges).toMatchObject(orders.map(({ card, cents }) => ({ card, cents })))
  expect(await sql`select status, charge_id from top_ups order by cents`).toEqual(
    charges.map(({ id }) => ({ status: 'credited', charge_id: id })),
  )
  for (const account of await sql`select id, cents::int, reserved_cents::int from accounts`) {
    const own = orders.filter(({ accountId }) => accountId === account.id)
    const cents = own.reduce((sum, order) => sum + order.cents, 0)
    expect(account).toEqual({ id: account.id, cents, reserved_cents: 0 })
  }
  // A second settlement would be refused, and so not show in a balance.
  const settlements = await sql`select status from inturn.jobs where mutation = 'settleTopUp'`
  expect(settlements).toEqual(orders.map(() => ({ status: 'committed' })))
}, 120_000)

test('a charge that an operator cancels with the command frees what was reserved', async () => {
  await using payments = await startPaymentServer(() => 'fail')
  await using system = await startSystem({
    app: 'examples/bank/app.ts',
    apis: 1,
    workers: 1,
    env: { PAYMENTS_URL: payments.url },
  })
  const { sql } = system
  await system.call('topUp', { accountId: 'carol', card: 'visa', cents: 500 })
  // Each backoff is skipped, until the attempts run out and the charge pauses its key.
  const pauses = async () => {
    await sql`update inturn.jobs set retry_at = now() where status = 'pending' and retry_at > now()`
    return await sql`select job_id from inturn.pauses`
  }
  await expect.poll(pauses, patiently).toHaveLength(1)
  const [{ job_id: id }] = await pauses()
  await succeed(process.execPath, [builtCommand, 'jobs', 'cancel', id], {
    cwd: await freshFolder(),
    env: system.stores.env,
  })

  const state = () => sql`
    select status, reserved_cents::int from top_ups join accounts on accounts.id = account_id`
  await expect.poll(state, patiently).toEqual([{ status: 'cancelled', reserved_cents: 0 }])
}, 120_000)
