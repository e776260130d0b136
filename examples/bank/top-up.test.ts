import { createHttp } from '@inturn/test-support/http'
import { eq } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import app, { routes } from './app.ts'
import { type Mischief, startPaymentServer } from './payments/server.ts'
import { accounts, topUps } from './tables.ts'

async function openBank(mischief?: Mischief) {
  const payments = await startPaymentServer(mischief)
  vi.stubEnv('PAYMENTS_URL', payments.url)
  const bank = await startTestApp({ app, routes })
  onTestFinished(async () => {
    vi.unstubAllEnvs()
    await Promise.all([bank.close(), payments.close()])
  })
  return {
    bank,
    charges: payments.charges,
    topUp: (card = 'visa', cents = 500) => bank.call('topUp', { accountId: 'carol', card, cents }),
    carol: async () => (await bank.db.select().from(accounts).where(eq(accounts.id, 'carol')))[0],
  }
}

test('a top-up, even double-clicked, charges the card once and credits the account once', async () => {
  const { bank, charges, topUp, carol } = await openBank()
  const [{ result }] = await Promise.all([topUp(), topUp()])
  await bank.drain()

  expect(charges).toMatchObject([{ card: 'visa', cents: 500 }])
  expect(await carol()).toMatchObject({ cents: 500, reservedCents: 0 })
  expect(await bank.events('account:carol')).toEqual([
    { id: 1, type: 'deposited', data: { cents: 500 } },
  ])

  const url = await bank.listen()
  const http = createHttp(() => [url])
  const { body } = await http.get(`/top-ups/${result.topUpId}`)
  expect(body).toMatchObject({ status: 'credited', chargeId: charges[0].id })
  expect((await http.get('/top-ups/nothing')).status).toBe(404)
  for (const step of ['chargeTopUp', 'settleTopUp', 'releaseTopUp', 'notifyPartner']) {
    expect((await http.post(`/mutations/${step}`, {})).status).toBe(404)
  }
})

test('a declined card credits nothing, and frees what was reserved', async () => {
  const { bank, charges, topUp, carol } = await openBank()
  await topUp('declined')
  await bank.drain()

  expect(charges).toEqual([])
  expect(await carol()).toMatchObject({ cents: 0, reservedCents: 0 })
  expect(await bank.db.select().from(topUps)).toMatchObject([{ status: 'declined' }])
  expect(await bank.events('account:carol')).toMatchObject([{ type: 'declined' }])
})

test('a provider that fails, loses a reply and stalls still charges once', async () => {
  const mishaps = ['fail', 'lose_reply', 'stall'] as const
  const { bank, charges, topUp, carol } = await openBank((_card, attempt) => mishaps[attempt - 1])
  await topUp()
  await bank.drain({ timeoutMs: 30_000 })

  expect(await bank.jobs()).toMatchObject([
    { mutation: 'topUp' },
    { mutation: 'chargeTopUp', status: 'committed', attempts: 4 },
    { mutation: 'settleTopUp', status: 'committed' },
  ])
  expect(charges).toHaveLength(1)
  expect((await carol()).cents).toBe(500)
})

test('a charge whose outcome stays unknown waits for an operator, and the account works on', async () => {
  let isBroken = true
  const { bank, charges, topUp, carol } = await openBank(() =>
    isBroken ? 'lose_reply' : undefined,
  )
  const key = `top-up:${(await topUp()).result.topUpId}`
  await expect(bank.drain()).rejects.toThrow(`The key "${key}" is paused`)
  expect(charges).toHaveLength(1)
  await bank.call('deposit', { accountId: 'carol', cents: 1 })
  expect(await carol()).toMatchObject({ cents: 1, reservedCents: 500 })

  isBroken = false
  await bank.resume(key)
  await bank.drain()
  expect(charges).toHaveLength(1)
  expect(await carol()).toMatchObject({ cents: 501, reservedCents: 0 })
})

test('nothing can take the room that a top-up has reserved', async () => {
  let isDown = true
  const { bank, topUp, carol } = await openBank(() => (isDown ? 'fail' : undefined))
  const key = `top-up:${(await topUp('visa', Number.MAX_SAFE_INTEGER)).result.topUpId}`
  await expect(bank.drain()).rejects.toThrow('is paused')
  const late = [
    await bank.call('deposit', { accountId: 'carol', cents: 1 }),
    await bank.call('transfer', { from: 'bob', to: 'carol', cents: 1 }),
    await topUp('visa', 1),
  ]
  expect(late).toMatchObject(Array(3).fill({ error: { code: 'balance_too_high' } }))

  isDown = false
  await bank.resume(key)
  await bank.drain()
  expect((await carol()).cents).toBe(Number.MAX_SAFE_INTEGER)
})

test('a top-up that is refused charges nothing', async () => {
  const { bank, charges, topUp } = await openBank()
  const stranger = await bank.call('topUp', { accountId: 'nobody', card: 'visa', cents: 1 })
  expect(stranger.error.code).toBe('unknown_account')
  vi.stubEnv('PAYMENTS_URL', '')
  expect((await topUp()).error.code).toBe('no_payment_server')
  await bank.drain()
  expect(charges).toEqual([])
})
