// What the pages say about jobs and schedules, and how they lead to each other.

import { adminToken, readToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { startApi } from '@inturn/api/api.fixture'
import { proxyStore } from '@inturn/api/outage.fixture'
import { connect } from '@inturn/core'
import type { Page } from 'playwright-core'
import { expect, test } from 'vitest'
import { press, search, shareConsole, soon } from './console.ts'
import { expectTexts } from './visitors.ts'

const open = shareConsole()
const expectMain = (page: Page) => expect.poll(() => page.locator('main').innerText(), soon)

test('a job or a schedule that is paused is given no time for its next run', async () => {
  const { api, stores, submit, work, read, admin } = await startAdminFixture()
  await using inturn = connect(stores)
  await inturn.schedule('hourly', 'work', { key: 'k' }, { everyMs: 3_600_000 })
  await admin('POST', '/schedules/hourly/pause')
  await work()
  const [halted, backingOff] = [await submit('halt', 'a', 'x'), await submit('backOff', 'b', 'x')]
  await expect.poll(async () => (await read('/keys/a')).reason.code, soon).toBe('paused')
  await expect.poll(async () => (await read('/keys/b')).reason.code, soon).toBe('backing_off')

  const page = await open(api, `?job=${backingOff}`)
  await expectMain(page).toMatch(/Next attempt\s+in \d+ s/)
  for (const query of ['key=a', `job=${halted}`]) {
    await page.goto(`${api.url}/admin?${query}`)
    await expectMain(page).toContain('It broke')
    await expectMain(page).not.toContain('Next attempt')
  }
  await page.goto(`${api.url}/admin/ui/schedules`)
  await expectMain(page).toContain('Not while paused')
})

test('a failure shows when it failed, who submitted it, and that it is dismissed', async () => {
  const { api, submit, work, ended, admin } = await startAdminFixture()
  await work()
  const { id, finishedAt } = await ended(await submit('fail', 'a', 'x'))
  const page = await open(api, '', { token: readToken })
  const times = await page.locator('#recent-failures time').all()
  expect(await Promise.all(times.map((time) => time.getAttribute('datetime')))).toEqual([
    finishedAt,
  ])

  await admin('POST', `/jobs/${id}/dismiss`)
  await page.goto(`${api.url}/admin?job=${id}`)
  await expectMain(page).toContain(`${finishedAt.slice(11, 23)} UTC`)
  await expectTexts(page, 'h1 .badge').toEqual(['failed', 'dismissed'])
  await page.getByRole('link', { name: 'ann', exact: true }).click()
  await expectTexts(page, 'table[aria-label=Jobs] .badge').toEqual(['failed', 'dismissed'])
})

test('a mutation is found by its name, and a wrong filter can be corrected', async () => {
  const { api, submit } = await startAdminFixture()
  const id = await submit('work', 'a')
  await submit('fail', 'a')
  const page = await open(api, '/ui/keys')
  await search(page, 'work')
  await expectTexts(page, 'table[aria-label=Jobs] b').toEqual(['work'])

  await page.getByLabel('Id starts with').fill('order:7')
  await press(page, 'Filter')
  await expectMain(page).toContain('These filters cannot be used')
  await page.getByLabel('Id starts with').fill(id.slice(0, 8))
  await press(page, 'Filter')
  await page.waitForURL(new RegExp(`mutation=work&id=${id.slice(0, 8)}`))
  await expectTexts(page, 'table[aria-label=Jobs] b').toEqual(['work'])
})

test("a key's page cancels its own line, and the overview leads to the delayed jobs", async () => {
  const { api, submit, read } = await startAdminFixture()
  for (const key of ['a', 'a', 'ab']) await submit('work', key)
  const delayed = await submit('work', 'later', 'x', '?delayMs=3600000')
  const page = await open(api, '?key=a&status=pending')
  await press(page, 'Cancel all…')
  await press(page, 'Cancel 2 jobs')
  await expectMain(page).toContain('Cancelled 2 of 2 jobs')
  expect((await read('/keys/ab')).backlog).toBe(1)

  await page.getByRole('link', { name: 'Overview' }).click()
  await page.locator('.facts div', { hasText: 'Delayed' }).getByRole('link').click()
  await page.getByRole('link', { name: delayed }).waitFor()
})

test('the table of mutations fits a tablet and a small laptop, and its names stay whole', async () => {
  const { api, work } = await startAdminFixture()
  await work()
  const page = await open(api, '/ui/mutations')
  for (const width of [768, 880, 1024, 1160]) {
    await page.setViewportSize({ width, height: 800 })
    const measured = await page.locator('.table').evaluate((table) => ({
      overflow: table.scrollWidth - table.clientWidth,
      linesPerName: Math.max(
        ...Array.from(table.querySelectorAll('b'), (name) => name.getClientRects().length),
      ),
    }))
    expect({ width, ...measured }).toEqual({ width, overflow: 0, linesPerName: 1 })
  }
})

test('the workers page says that Postgres is down, and still lists the workers', async () => {
  const { stores, work } = await startAdminFixture()
  await work()
  await using postgres = await proxyStore(stores.database)
  await using api = await startApi({ adminToken, database: postgres.url }, stores)
  const page = await open(api, '/ui/workers')
  postgres.down()
  await expectMain(page).toMatch(/Postgres is down.*slots in use/s)
  postgres.refuse(false)
  await expectMain(page).not.toContain('Postgres is down')
})
