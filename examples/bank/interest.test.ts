import { eq } from 'drizzle-orm'
import { startTestApp } from 'inturn/testing'
import { afterAll, expect, test } from 'vitest'
import app from './app.ts'
import { accounts } from './tables.ts'

const bank = await startTestApp({ app })
afterAll(() => bank.close())
const day = 86_400_000

test('an account earns interest once a day, from startInterest until stopInterest', async () => {
  await bank.db.insert(accounts).values({ id: 'saver', cents: 1_000_000 })
  await bank.call('startInterest', { accountId: 'saver' })
  await bank.call('startInterest', { accountId: 'saver' })
  await bank.fastForward(3 * day)
  await bank.call('stopInterest', { accountId: 'saver' })
  await bank.fastForward(3 * day)

  const paid = (await bank.events('account:saver')).map(({ data }) => data)
  expect(paid.map(({ cents }) => cents)).toEqual([1_000, 1_001, 1_002])
  expect(paid.map((it) => Date.parse(it.day) - Date.parse(paid[0].day))).toEqual([0, day, 2 * day])
  const [account] = await bank.db.select().from(accounts).where(eq(accounts.id, 'saver'))
  expect(account.cents).toBe(1_003_003)
})

test('the schedule of an account that is gone removes itself', async () => {
  await bank.db.insert(accounts).values({ id: 'leaver', cents: 0 })
  await bank.call('startInterest', { accountId: 'leaver' })
  await bank.db.delete(accounts).where(eq(accounts.id, 'leaver'))
  await bank.fastForward(3 * day)
  const jobs = (await bank.jobs()).filter(({ keys }) => keys.includes('account:leaver'))
  expect(jobs.map(({ mutation }) => mutation)).toEqual(['startInterest', 'payInterest'])
})
