import { inturnApi } from '@inturn/api'
import { adminToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { fastify } from 'fastify'
import type { Locator, Page } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { shareBrowser } from './visitors.ts'

const visit = shareBrowser()
const httpCredentials = { username: 'any', password: adminToken }
const soon = { timeout: 15_000 }

const open = ({ url }: { url: string }, path = '', options = {}) =>
  visit(`${url}/admin${path}`, { httpCredentials, ...options })

const press = (within: Pick<Page, 'getByRole'>, name: string) =>
  within.getByRole('button', { name, exact: true }).first().click()

async function search(page: Page, text: string) {
  await page.getByRole('searchbox').fill(text)
  await Promise.all([page.waitForEvent('load'), press(page, 'Find')])
}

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
  const href = await page.getByRole('link', { name: 'On the keys page' }).getAttribute('href')
  expect(href).toBe(`/v1/admin?job=${id}`)
})

test('in Bull Board, removing the first in line frees the rest, and a retry runs', async () => {
  const { api, submit, work, ended, world, read } = await startAdminFixture()
  await work()
  const [first, second] = [await submit('halt', 'a'), await submit('fail', 'a', 'second')]
  await expect.poll(async () => (await read('/keys/a')).reason.code, soon).toBe('paused')
  const act = async (page: Page, button: (page: Page) => Locator) => {
    await button(page).click()
    await press(page, 'Confirm')
  }
  // The buttons of a job have icons, and no names.
  const buttons = (page: Page) =>
    page.locator('main').getByRole('listitem').getByRole('button', { name: /^$/ })
  const [retry, remove] = [(page) => buttons(page).first(), (page) => buttons(page).last()]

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
})
