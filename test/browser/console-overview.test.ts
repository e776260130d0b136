import { adminToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { startApi } from '@inturn/api/api.fixture'
import { proxyStore } from '@inturn/api/outage.fixture'
import { expect, test } from 'vitest'
import { shareConsole, soon } from './console.ts'
import { phone, scrollsSideways } from './visitors.ts'

const open = shareConsole()
const markup = `"'><img src=x><script>throw 1</script>&amp;${'w'.repeat(200)}`

const expectText = (page, name) =>
  expect.poll(() => page.getByRole('region', { name }).innerText(), soon)

test('the overview follows the jobs and what needs attention, without a reload', async () => {
  const { api, submit, work, admin, db } = await startAdminFixture()
  const page = await open(api, '', phone)
  await page.getByRole('status').getByText('No workers').waitFor()

  await work()
  await admin('POST', '/keys/held/pause')
  await admin('POST', '/mutations/hang/pause')
  for (const name of ['work', 'work', 'refuse', 'fail']) await submit(name, markup, 'no')
  await expectText(page, 'Last hour').toMatch(/Committed\s+2\s+Rejected\s+1\s+Failed\s+1\s/)
  await expectText(page, 'Hottest keys').toContain(markup)
  await expectText(page, 'Needs attention').toMatch(
    /1 failed job .*1 paused key.*1 paused mutation/s,
  )
  await expectText(page, 'Recent failures').toContain('It broke: no')
  await page.getByText('No workers').waitFor({ state: 'hidden' })
  await expect.poll(() => page.locator('.chart canvas').count(), soon).toBe(4)
  expect(await page.locator('main img, main script').count()).toBe(0)
  expect(await scrollsSideways(page)).toBe(false)

  await db`
    insert into inturn.history values
      (900, now() - interval '5 hours', gen_random_uuid(), '{"ended":{"committed":40},"conflicts":[["work",7]]}', '{}')`
  await page.getByRole('link', { name: 'Day', exact: true }).click()
  await expectText(page, 'Last day').toMatch(/Committed\s+42\s.*No worker reported for 23 h/s)
  await expectText(page, 'Mutations that conflict').toMatch(/work.*7.*two different keys/s)
  await page.getByRole('link', { name: '1 paused key' }).click()
  await page.getByRole('link', { name: 'held' }).waitFor()
})

test('the overview shows what it can while either store is down', async () => {
  const { stores, work, submit } = await startAdminFixture()
  await submit('work', 'later', 'x', '?delayMs=3600000')
  await work()
  await using postgres = await proxyStore(stores.database)
  await using redis = await proxyStore(stores.redis)
  await using api = await startApi({ adminToken, database: postgres.url, redis: redis.url }, stores)
  const page = await open(api)
  const expectPage = () => expect.poll(() => page.locator('main').innerText(), { timeout: 40_000 })
  await expectPage().toMatch(/Postgres up\s+Redis up.*Delayed\s+1\s.*Workers\s+1\s/s)

  // A Postgres that hangs must not make Redis, or the workers, seem to be gone too.
  postgres.stall(true)
  await expectPage().toMatch(/Redis up\s+Postgres is down.*Delayed\s+Unknown.*Workers\s+1\s/s)
  postgres.stall(false)
  redis.down()
  await expectPage().toMatch(
    /Postgres up.*Redis is down.*Delayed\s+1\s.*Workers\s+Unknown.*Last hour/s,
  )
})

test('the workers page shows what each worker runs, until it ends', async () => {
  const { api, submit, work, world } = await startAdminFixture()
  const page = await open(api, '/ui/workers', phone)
  await page.getByRole('status').getByText('No workers').waitFor()
  await work({ concurrency: 3 })
  const id = await submit('hang', markup)

  const name = `Process ${process.pid}`
  await expectText(page, name).toMatch(
    new RegExp(`1 of 3 slots in use.*hang\\s+${id}.*\\d m?s`, 's'),
  )
  const hrefOf = (name) =>
    page.getByRole('link', { name, exact: true }).first().getAttribute('href')
  expect(await hrefOf('hang')).toBe(`/admin?job=${id}`)
  expect(await hrefOf(markup)).toBe(`/admin?${new URLSearchParams({ key: markup })}`)
  expect(await scrollsSideways(page)).toBe(false)
  world.release()
  await expectText(page, name).toMatch(/0 of 3 slots in use.*No job is running/s)
})
