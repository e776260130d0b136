import { startTestApp } from 'inturn/testing'
import { expectTypeOf, test } from 'vitest'
import app, { routes } from '../examples/bank/app.ts'

test("a test app is typed by its app, and reaches the app's internal mutations", async () => {
  const bank = await startTestApp({ app, routes })
  const job = await bank.call('withdraw', { accountId: 'alice', cents: 1 })
  if (job.status === 'committed') expectTypeOf(job.result).toEqualTypeOf<{ balance: number }>()
  await bank.call('settleTopUp', { topUpId: '', accountId: '', chargeId: '' })
  // @ts-expect-error There is no such mutation.
  await bank.call('withdrew', {})

  const [event] = await bank.events('account:alice')
  expectTypeOf(event?.type).toEqualTypeOf<
    'deposited' | 'withdrawn' | 'declined' | 'cancelled' | 'interestPaid' | undefined
  >()
})
