import { randomUUID } from 'node:crypto'
import { tally } from '@inturn/test-support/crowd'
import { createHttp } from '@inturn/test-support/http'
import { eq } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app, { routes } from './app.ts'
import { accounts } from './tables.ts'

const bank = await startTestApp({ app, routes })
afterAll(() => bank.close())
const url = await bank.listen()
const http = createHttp(() => [url])

async function openAccount(cents: number) {
  const id = randomUUID()
  await bank.db.insert(accounts).values({ id, cents })
  return id
}

async function balanceOf(id: string) {
  const [account] = await bank.db.select().from(accounts).where(eq(accounts.id, id))
  return account.cents
}

test('the sample account can be read, and an unknown or malformed one is 404', async () => {
  expect((await http.get('/accounts/alice')).body).toEqual({ id: 'alice', cents: 1000 })
  expect((await http.get('/accounts/nobody')).status).toBe(404)
  expect((await http.get('/accounts/a%00b')).status).toBe(404)
})

test('the same withdrawal is one job within a second, and a new one after it', async () => {
  const accountId = await openAccount(1000)
  const withdraw = () => bank.call('withdraw', { accountId, cents: 100 })
  const [first, second] = await Promise.all([withdraw(), withdraw()])
  expect(second.id).toBe(first.id)
  await bank.fastForward(1_000)
  expect((await withdraw()).id).not.toBe(first.id)
  expect(await balanceOf(accountId)).toBe(800)
})

test('an unknown account is refused, on either side of a transfer too', async () => {
  const known = await openAccount(100)
  const jobs = await Promise.all([
    bank.call('deposit', { accountId: 'nobody', cents: 1 }),
    bank.call('withdraw', { accountId: 'nobody', cents: 1 }),
    bank.call('transfer', { from: known, to: 'nobody', cents: 1 }),
    bank.call('transfer', { from: 'nobody', to: known, cents: 1 }),
  ])
  expect(tally(jobs)).toEqual({ 'rejected unknown_account': 2, 'rejected not_found': 2 })
  expect(await balanceOf(known)).toBe(100)
})

test('a balance stops at the largest exact number', async () => {
  const [rich, other] = [await openAccount(Number.MAX_SAFE_INTEGER - 1), await openAccount(10)]
  expect((await bank.call('deposit', { accountId: rich, cents: 1 })).status).toBe('committed')
  const jobs = [
    await bank.call('deposit', { accountId: rich, cents: 1 }),
    await bank.call('transfer', { from: other, to: rich, cents: 1 }),
  ]
  expect(tally(jobs)).toEqual({ 'rejected balance_too_high': 2 })
  expect([await balanceOf(rich), await balanceOf(other)]).toEqual([Number.MAX_SAFE_INTEGER, 10])
})

test('a transfer to oneself is a 400 that names the field, and records nothing', async () => {
  const id = await openAccount(100)
  const reply = await http.post('/mutations/transfer', { from: id, to: id, cents: 10 })
  expect(reply).toMatchObject({ status: 400, body: { errors: [{ field: 'to' }] } })
  expect((await bank.jobs()).flatMap(({ keys }) => keys)).not.toContain(`account:${id}`)
})

test.each([0, -5, 1.5, '100'])('%j cents is a 400', async (cents) => {
  const reply = await http.post('/mutations/withdraw', { accountId: 'alice', cents })
  expect(reply.status).toBe(400)
  expect(reply.body.errors[0].field).toBe('cents')
})
