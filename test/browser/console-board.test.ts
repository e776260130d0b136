import { inturnApi } from '@inturn/api'
import { adminToken, readToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { startApi } from '@inturn/api/api.fixture'
import { proxyStore } from '@inturn/api/outage.fixture'
import { fastify } from 'fastify'
import type { Locator, Page } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { press, search, shareConsole, soon } from './console.ts'

const open = shareConsole()

async function act(page: Page, button: (page: Page) => Locator) {
  await button(page).click()
  await press(page, 'Confirm')
}

// The buttons of a job, and those in Bull Board's header, have icons and no names.
const buttons = (page: Page) => page.locator('main [class^=jobActions] button')
const retry = (page: Page) => buttons(page).first()
const remove = (page: Page) => buttons(page).last()
const headerButtons = (page: Page) => page.locator('header [class^=actions] button')

const expectText = (within: Locator) => expect.poll(() => within.innerText(), soon)
const expectWarning = (page: Page) =>
  expect.poll(() => page.locator('#warning:visible').allInnerTexts(), soon)

test('under a prefix, the page and Bull Board lead to each other', async () => {
  const { stores, submit } = await startAdminFixture()
  const id = await submit('work', 'a')
  const host = fastify({ forceCloseConnections: true })
  onTestFinished(() => host.close())
  await host.register(inturnApi, { ...stores, adminToken, prefix: '/v1' })
  const page = await open({ url: `${await host.listen({ host: '127.0.0.1', port: 0 })}/v1` }, '/')
  await search(page, 'a')
  await press(page, 'Pause')
  await page.getByRole('button', { name: 'Resume' }).waitFor()
  await page.getByRole('link', { name: 'Bull Board' }).click()
  await page.getByRole('link', { name: 'jobs', exact: true }).first().click()
  const href = await page.getByRole('link', { name: 'In the console' }).getAttribute('href')
  expect(href).toBe(`/v1/admin?job=${id}`)
})

test('in Bull Board, removing the first in line frees the rest, and a retry runs', async () => {
  const { api, submit, work, ended, world, read } = await startAdminFixture()
  await work()
  const [first, second] = [await submit('halt', 'a'), await submit('fail', 'a', 'second')]
  await expect.poll(async () => (await read('/keys/a')).reason.code, soon).toBe('paused')

  await act(await open(api, `/queues/queue/jobs/${first}`), remove)
  expect((await ended(first)).status).toBe('cancelled')
  expect((await ended(second)).status).toBe('failed')

  world.isBroken = false
  const page = await open(api, '/queues/queue/jobs?status=failed')
  await act(page, () => page.getByRole('button', { name: 'Retry all' }))
  await page.getByText('Retry in bulk with').first().waitFor()
  await act(page, remove)
  await page.getByText('stays until retention prunes it').first().waitFor()
  await act(page, retry)
  await page.getByText('fail · retried').waitFor()
  await expect.poll(() => world.ran, soon).toEqual(['second'])
  const byBoard = { via: 'board', user: 'any' }
  expect((await read('/actions')).actions).toMatchObject([
    { name: 'job.retry', ...byBoard },
    { name: 'job.cancel', ...byBoard },
  ])
})

test('Retry on a job whose retry has failed says so, and a link leads to that retry', async () => {
  const { api, submit, work, ended, admin, world } = await startAdminFixture()
  await work()
  const id = await submit('fail', 'a', 'x')
  await ended(id)
  const retryId = (await admin('POST', `/jobs/${id}/retry`)).headers.get('location').slice(-36)
  await ended(retryId)

  const page = await open(api, `/queues/queue/jobs/${id}`)
  await act(page, retry)
  await expectText(page.locator('body')).toContain(`Its retry, job ${retryId}, failed too`)

  const opened = page.context().waitForEvent('page')
  await page.getByRole('link', { name: 'Open its retry' }).click()
  const retryPage = await opened
  await retryPage.waitForURL(`**/admin/queues/queue/jobs/${retryId}`)
  world.isBroken = false
  await act(retryPage, retry)
  await expect.poll(() => world.ran, soon).toEqual(['x'])
  await act(retryPage, retry)
  await expectText(retryPage.locator('body')).toMatch(/Its retry, job \S+, is (pending|committed)/)
})

test.each(['/queues', '/queues/turns'])(
  '%s and its Redis panel warn while Redis is down, and recover',
  async (path) => {
    const { api, redis } = await startAdminFixture({ withRedisProxy: true })
    const page = await open(api, path)
    await page.locator('main [class^=overview] a').first().waitFor(soon)
    redis.down()
    await headerButtons(page).first().click()
    const panel = page.getByRole('dialog', { name: 'Redis details' })
    await expectText(panel).toMatch(/Version\s+Unknown/i)
    await expectText(panel).not.toMatch(/Up time/i)
    await expectText(page.locator('body')).toMatch(/Failed\s+Redis is down/)
    await expectWarning(page).toEqual([expect.stringMatching(/^Redis is down/)])

    redis.refuse(false)
    await expectText(panel).toMatch(/Version\s+\d+\.\d+.*Up time/is)
    await expectWarning(page).toEqual([])
  },
)

test('a job page warns while Postgres or the API is down, and recovers', async () => {
  const { stores, submit } = await startAdminFixture()
  const id = await submit('work', 'a')
  await using postgres = await proxyStore(stores.database)
  await using api = await startApi({ adminToken, database: postgres.url }, stores)
  const page = await open(api, `/queues/queue/jobs/${id}`)
  await page.getByText('Logs', { exact: true }).click()

  postgres.down()
  await expectText(page.locator('body')).toMatch(/Failed\s+Postgres is down/)
  await expectWarning(page).toEqual([expect.stringMatching(/^Postgres is down/)])
  expect(await page.locator('body').innerText()).not.toContain('may have been recorded')
  await page.getByText('Job Not found').waitFor({ state: 'attached' })
  await expectText(page.locator('main')).not.toMatch(/not found/i)
  await page.reload()
  await page.getByText('Queue Not found').waitFor({ state: 'attached' })
  await expectText(page.locator('main')).not.toMatch(/not found/i)

  postgres.refuse(false)
  await expectText(page.locator('main')).toContain('pending · work')
  await expectWarning(page).toEqual([])

  await page.goto(`${api.url}/admin/queues/queue/jobs/${crypto.randomUUID()}`)
  await expectText(page.locator('main')).toMatch(/Job not found/i)

  await page.context().setOffline(true)
  await expectWarning(page).toEqual([expect.stringMatching(/^The API does not answer/)])
  await page.close()
})

test('the front page counts each job once, only a failed job offers Retry, and turns are apart', async () => {
  const { api, submit, work, ended, admin, read } = await startAdminFixture()
  const cancelled = await submit('work', 'cancelled')
  await admin('DELETE', `/jobs/${cancelled}`)
  const expired = await submit('work', 'expired', 'x', '?expiresInMs=1')
  await work()
  expect((await ended(expired)).status).toBe('expired')
  for (let n = 0; n < 9; n++) await ended(await submit('work', `key ${n}`))

  const page = await open(api, '/queues')
  const counted = () =>
    page.locator('main [class^=statusTabs] a:has([class^=badge])').allTextContents()
  await expect.poll(counted, soon).toEqual(['COMPLETED9'])

  const [failed, backingOff] = [await submit('fail', 'f'), await submit('backOff', 'b')]
  await ended(failed)
  await expect.poll(async () => (await read('/keys/b')).reason.code, soon).toBe('backing_off')
  await page.goto(`${api.url}/admin/queues/queue/jobs`)
  await page.getByRole('link', { name: backingOff }).waitFor()
  // These are the four buttons of the one failed job. In this tab, no other job has any.
  expect(await buttons(page).count()).toBe(4)
  for (const [id, title] of [
    [cancelled, 'cancelled'],
    [expired, 'expired'],
  ]) {
    await page.goto(`${api.url}/admin/queues/queue/jobs/${id}`)
    await expectText(page.locator('main')).toContain(title)
    expect(await buttons(page).count()).toBe(0)
  }

  await headerButtons(page).last().click()
  await page.getByRole('menuitem', { name: 'Turns' }).click()
  await page.getByRole('link', { name: 'turns', exact: true }).first().click()
  await expectText(page.locator('main')).toContain('submitted')
})

test('an absurd page size or page number gets 400, and the page says which', async () => {
  const { api } = await startAdminFixture()
  const digits = '9'.repeat(20)
  const page = await open(api, `/queues/queue/jobs?status=completed&page=${digits}`)
  await expectText(page.locator('body')).toContain('page must be a whole number from 1 to')
  const answer = await page.goto(`${api.url}/admin/queues/api/queues?jobsPerPage=${digits}`)
  expect(answer.status()).toBe(400)
})

test('no page of Bull Board asks another origin for anything', async () => {
  const { api, submit } = await startAdminFixture()
  const id = await submit('work', 'a')
  // The content policy is off, so that it cannot hide a request.
  const page = await open(api, '/status', { bypassCSP: true })
  const origins = new Set<string>()
  await page.context().route('**', (route) => {
    const { origin } = new URL(route.request().url())
    origins.add(origin)
    return origin === api.url ? route.continue() : route.abort()
  })
  for (const path of ['', '/queue/jobs', `/queue/jobs/${id}`, '/turns/queue/turns']) {
    await page.goto(`${api.url}/admin/queues${path}`)
    await expectText(page.locator('main')).toMatch(/jobs|turns|waiting/i)
    expect([...origins]).toEqual([api.url])
  }
})

test('the read-only token sees no button that changes anything', async () => {
  const { api, submit, work, ended } = await startAdminFixture()
  await work()
  const id = await submit('fail', 'a')
  await ended(id)
  async function actionsFor(token: string) {
    const page = await open(api, '/queues', { token })
    await page.locator('main').getByRole('link', { name: 'jobs', exact: true }).waitFor()
    const queueMenu = await page
      .locator('main [class^=overview] button[aria-haspopup=menu]')
      .count()
    await page.locator('main [class^=headerControls] button').last().click()
    await page.getByRole('menuitem').first().waitFor()
    const all = await page.getByRole('menuitem', { name: /pause|retry/i }).count()
    await page.goto(`${api.url}/admin/queues/queue/jobs?status=failed`)
    await page.getByRole('link', { name: id }).waitFor()
    const bulk = await page.getByRole('button', { name: /(Retry|Clean) all/ }).count()
    const inList = await buttons(page).count()
    await page.goto(`${api.url}/admin/queues/queue/jobs/${id}`)
    await page.getByText('It broke').first().waitFor()
    const onJob = await buttons(page).count()
    await page.close()
    return [queueMenu, all, bulk, inList, onJob]
  }
  expect(await actionsFor(adminToken)).not.toContain(0)
  expect(await actionsFor(readToken)).toEqual([0, 0, 0, 0, 0])
})
