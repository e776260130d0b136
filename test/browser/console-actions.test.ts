import { readToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { expect, test } from 'vitest'
import { noticed, press, shareConsole, soon } from './console.ts'

const open = shareConsole()

test('a double click on Run now spends one attempt, and the action is recorded', async () => {
  const { api, read, submit, work } = await startAdminFixture()
  const id = await submit('backOff', 'k')
  await work()
  const attempts = async () => (await read(`/jobs/${id}`)).attempts
  await expect.poll(attempts, soon).toBe(1)
  const page = await open(api, `?job=${id}`)
  await page.getByRole('button', { name: 'Run now' }).dblclick()
  await noticed(page, 'runs as soon as it is first in line')
  await expect.poll(attempts, soon).toBe(2)

  await page.getByRole('link', { name: 'Actions', exact: true }).click()
  const rows = () => page.getByRole('row').filter({ hasText: id }).allInnerTexts()
  await expect.poll(rows, soon).toEqual([expect.stringMatching(/Ran a job now.*any.*Console/s)])
})

test('a mutation is paused after a confirmation, its key says so, and a resume drains it', async () => {
  const { api, submit, ended, work } = await startAdminFixture()
  await work()
  const page = await open(api, '/ui/mutations')
  const row = page.getByRole('row').filter({ has: page.getByText('work', { exact: true }) })
  await row.getByText('Pause…').click()
  await press(row, 'Pause all its jobs')
  await noticed(page, 'Paused the mutation work')
  const id = await submit('work', 'k')

  const reader = await open(api, '?key=k', { token: readToken })
  await reader.getByText('An operator paused the mutation work').first().waitFor()
  await reader.getByRole('link', { name: 'Mutations', exact: true }).click()
  await reader.getByText('Paused', { exact: true }).waitFor()
  expect(await reader.locator('main form').count()).toBe(0)

  await press(row, 'Resume')
  expect((await ended(id)).status).toBe('committed')
})

test('a bulk retry shows its count first, leaves later failures alone, and shows its end', async () => {
  const { api, submit, ended, work, world } = await startAdminFixture()
  await work()
  const key = '<b>k</b>'
  for (const text of ['1', '2', '3']) await ended(await submit('fail', key, text))
  const page = await open(api, `/ui/jobs?${new URLSearchParams({ status: 'failed', key })}`)
  await press(page, 'Retry all…')
  await page.getByRole('heading', { name: 'Retry 3 jobs?' }).waitFor()
  await page.getByText(key).waitFor()

  await ended(await submit('fail', key, 'later'))
  world.isBroken = false
  await page.getByRole('button', { name: 'Retry 3 jobs' }).dblclick()
  await page.getByRole('heading', { name: 'Retried 3 of 3 jobs' }).waitFor()
  await ended(await submit('work', key, 'last'))
  expect(world.ran).toEqual(['1', '2', '3', 'last'])
})
