import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

const system = shareSystem({ app: 'examples/bank/app.ts', apis: 1, workers: 0 })

test('an app without authenticate is not served beyond loopback, and is told what to add', async () => {
  await expect(system.startApi({ HOST: '0.0.0.0' })).rejects.toThrow(
    /`authenticate`.*`anonymous: true`/,
  )
})

test('an idle connection outlasts the 900 s for which some load balancers keep one', async () => {
  expect((await system.get('/healthz')).headers.get('keep-alive')).toBe('timeout=920')
})

test('the settings of the edge reach the server', async () => {
  const { http } = await system.startApi({
    INTURN_ADMIN_READ_TOKEN: 'look',
    INTURN_BASE_PATH: '/orders',
    INTURN_DOCS: 'off',
    INTURN_KEEP_ALIVE_MS: 4_000_000,
  })
  const { headers, body } = await http.post('/mutations/deposit', { accountId: 'alice', cents: 1 })
  expect(headers.get('location')).toBe(`/orders/jobs/${body.id}`)
  expect(headers.get('keep-alive')).toBe('timeout=4000')
  expect((await http.get('/metrics', { headers: { authorization: 'Bearer look' } })).status).toBe(
    200,
  )
  for (const path of ['/docs', '/docs/json', '/openapi.json']) {
    expect((await http.get(path)).body.detail).toBe(`There is nothing at GET ${path}.`)
  }
})
