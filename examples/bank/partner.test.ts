import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { startTestApp } from 'inturn/testing'
import { Webhook } from 'standardwebhooks'
import { expect, onTestFinished, test, vi } from 'vitest'
import app from './app.ts'

const secret = `whsec_${randomBytes(24).toString('base64')}`
const order = { from: 'alice', to: 'bob', cents: 100 }

/** Starts the bank and a partner, which gives these replies and then answers 204. */
async function openBank(replies = []) {
  const requests = []
  const partner = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: await text(request) })
    response.writeHead(...(replies.shift() ?? [204])).end()
  })
  await once(partner.listen(0, '127.0.0.1'), 'listening')
  vi.stubEnv('PARTNER_WEBHOOK_URL', `http://127.0.0.1:${partner.address().port}/hooks`)
  vi.stubEnv('PARTNER_WEBHOOK_SECRET', secret)
  const bank = await startTestApp({ app })
  onTestFinished(async () => {
    await bank.close()
    vi.unstubAllEnvs()
    partner.close().closeAllConnections()
  })
  const verified = () =>
    requests.map(({ body, headers }) => new Webhook(secret).verify(body, headers))
  return { bank, requests, verified }
}

test('the partner gets one signed webhook for each transfer, however it ended', async () => {
  const { bank, verified } = await openBank()
  const orders = [order, { ...order, cents: 5_000 }, order]
  const jobs = [
    await bank.call('transfer', { ...orders[0], note: 'private' }),
    await bank.call('transfer', orders[1]),
    await (await bank.submit('transfer', orders[2], { delayMs: 60_000 })).cancel(),
  ]
  await bank.drain()

  expect(verified()).toHaveLength(3)
  for (const [index, status] of ['committed', 'rejected', 'cancelled'].entries()) {
    expect(verified()).toContainEqual({
      type: `transfer.${status}`,
      timestamp: expect.any(String),
      data: { id: jobs[index].id, ...orders[index] },
    })
  }
})

test('a webhook is retried under one id, and follows no redirect', async () => {
  const replies = [[500], [307, { location: '/elsewhere' }], [429, { 'retry-after': '120' }]]
  const { bank, requests, verified } = await openBank(replies)
  await bank.call('transfer', order)
  await bank.drain()

  const [, webhook] = await bank.jobs()
  expect(webhook).toMatchObject({ status: 'committed', attempts: 4 })
  expect(webhook.failure).toContain('again after 120000 ms')
  expect(requests).toMatchObject(
    Array(4).fill({ path: '/hooks', headers: { 'webhook-id': webhook.id } }),
  )
  expect(verified()).toHaveLength(4)
})

test('nothing is sent without an address, or without a secret', async () => {
  const { bank, requests } = await openBank()
  for (const name of ['PARTNER_WEBHOOK_SECRET', 'PARTNER_WEBHOOK_URL']) {
    vi.stubEnv(name, '')
    await bank.call('transfer', order)
    await bank.drain()
  }
  expect(await bank.jobs()).toMatchObject([
    { mutation: 'transfer' },
    { status: 'failed', failure: expect.stringContaining('Set PARTNER_WEBHOOK_SECRET') },
    { mutation: 'transfer' },
  ])
  expect(requests).toEqual([])
})
