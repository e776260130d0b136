import { startSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'

test('INTURN_MAX_BACKLOG limits the line of each key, for `inturn api`', async () => {
  const env = { INTURN_MAX_BACKLOG: 2 }
  await using system = await startSystem({ app: 'test/surface/app.ts', apis: 1, workers: 0, env })
  const book = (room: string, idempotencyKey: string) =>
    system.post(
      '/mutations/book',
      { room, nights: 1 },
      { idempotencyKey, headers: { authorization: 'ann' } },
    )

  expect([(await book('1', 'a')).status, (await book('1', 'b')).status]).toEqual([202, 202])
  const refused = await book('1', 'c')
  expect([refused.status, refused.body.code]).toEqual([429, 'backlog_full'])
  expect(refused.headers.get('retry-after')).toBe('1')
  expect([(await book('1', 'a')).status, (await book('2', 'd')).status]).toEqual([202, 202])
  expect(await system.sql`select from inturn.jobs`).toHaveLength(3)
})
