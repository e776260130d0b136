import { randomUUID } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { atOnce, tally } from '../support/crowd.ts'
import { shareSystem } from '../support/system.ts'

const system = shareSystem({ app: 'examples/bank/app.ts' })

async function openAccount(cents: number) {
  const id = randomUUID()
  await system.sql`insert into accounts (id, cents) values (${id}, ${cents})`
  return id
}

async function balanceOf(id: string) {
  const [account] = await system.sql`select cents from accounts where id = ${id}`
  return Number(account.cents)
}

async function jobsOn(id: string) {
  const [{ count }] = await system.sql`
    select count(*)::int from inturn.jobs
    where ${`account:${id}`}::text = any(keys) and status <> 'repeat'`
  return count
}

test('the sample account can be read, and an unknown or malformed one is 404', async () => {
  expect((await system.get('/accounts/alice')).body).toEqual({ id: 'alice', cents: 1000 })
  expect((await system.get('/accounts/nobody')).status).toBe(404)
  expect((await system.get('/accounts/a%00b')).status).toBe(404)
})

describe('withdrawing', () => {
  test('two withdrawals of 100 at once that differ in their note leave 800 of 1000', async () => {
    const accountId = await openAccount(1000)
    const jobs = await Promise.all(
      ['rent', 'food'].map((note) => system.call('withdraw', { accountId, cents: 100, note })),
    )
    expect(jobs.map((job) => job.result.balance).sort()).toEqual([800, 900])
    expect(await balanceOf(accountId)).toBe(800)
  })

  test.each([
    ['the same idempotency key', () => 'click'],
    ['no idempotency key', () => undefined],
    ['a fresh idempotency key per click', () => randomUUID()],
  ])('a double click with %s is one job, and leaves 900', async (_, keyOfClick) => {
    const accountId = await openAccount(1000)
    const [first, second] = await atOnce(2, () =>
      system.call('withdraw', { accountId, cents: 100 }, { idempotencyKey: keyOfClick() }),
    )
    expect(first).toMatchObject({ status: 'committed', result: { balance: 900 } })
    expect(second).toEqual(first)
    expect(await jobsOn(accountId)).toBe(1)
    expect(await balanceOf(accountId)).toBe(900)
  })

  test('the same withdrawal is a new job once the window has closed', async () => {
    const accountId = await openAccount(1000)
    const withdraw = () => system.call('withdraw', { accountId, cents: 100 })
    const first = await withdraw()
    await expect.poll(async () => (await withdraw()).id, { timeout: 30_000 }).not.toBe(first.id)
    expect(await balanceOf(accountId)).toBe(800)
  })

  test('a crowd cannot overdraw an account', async () => {
    const accountId = await openAccount(1050)
    const jobs = await atOnce(30, (index) =>
      system.call('withdraw', { accountId, cents: 100, note: `number ${index}` }),
    )
    expect(tally(jobs)).toEqual({ committed: 10, 'rejected insufficient_funds': 20 })
    expect(jobs.find((job) => job.error).error.detail).toEqual({ available: 50 })
    expect(await balanceOf(accountId)).toBe(50)
  })
})

describe('guards', () => {
  test('equal deposits all count', async () => {
    const accountId = await openAccount(0)
    await atOnce(20, () => system.call('deposit', { accountId, cents: 5 }))
    expect(await balanceOf(accountId)).toBe(100)
  })

  test('an unknown account is refused, on either side of a transfer too', async () => {
    const known = await openAccount(100)
    const jobs = await Promise.all([
      system.call('deposit', { accountId: 'nobody', cents: 1 }),
      system.call('withdraw', { accountId: 'nobody', cents: 1 }),
      system.call('transfer', { from: known, to: 'nobody', cents: 1 }),
      system.call('transfer', { from: 'nobody', to: known, cents: 1 }),
    ])
    expect(tally(jobs)).toEqual({ 'rejected unknown_account': 2, 'rejected not_found': 2 })
    expect(await balanceOf(known)).toBe(100)
  })

  test('a balance stops at the largest exact number', async () => {
    const [rich, other] = [await openAccount(Number.MAX_SAFE_INTEGER - 1), await openAccount(10)]
    expect((await system.call('deposit', { accountId: rich, cents: 1 })).status).toBe('committed')
    const jobs = [
      await system.call('deposit', { accountId: rich, cents: 1 }),
      await system.call('transfer', { from: other, to: rich, cents: 1 }),
    ]
    expect(tally(jobs)).toEqual({ 'rejected balance_too_high': 2 })
    expect([await balanceOf(rich), await balanceOf(other)]).toEqual([Number.MAX_SAFE_INTEGER, 10])
  })

  test('a transfer to oneself is a 400 that names the field, and records nothing', async () => {
    const id = await openAccount(100)
    const reply = await system.post('/mutations/transfer', { from: id, to: id, cents: 10 })
    expect(reply).toMatchObject({ status: 400, body: { errors: [{ field: 'to' }] } })
    expect(await jobsOn(id)).toBe(0)
  })

  test.each([0, -5, 1.5, '100'])('%j cents is a 400', async (cents) => {
    const reply = await system.post('/mutations/withdraw', { accountId: 'alice', cents })
    expect(reply.status).toBe(400)
    expect(reply.body.errors[0].field).toBe('cents')
  })
})
