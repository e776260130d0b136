import { readToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { expect, test } from 'vitest'
import { noticed, press, search, shareConsole, soon } from './console.ts'
import { expectTexts, phone, scrollsSideways } from './visitors.ts'

const open = shareConsole()
const errors = '#latest-failures td[data-label=Error]'
const groupCounts = '#groups td[data-label=Jobs]'

test('jobs that were accepted first but failed last lead the recent failures', async () => {
  const { api, admin, read, submit, ended, work } = await startAdminFixture()
  await work()
  await admin('POST', '/keys/held/pause')
  const held = []
  for (let n = 1; n <= 20; n++) held.push(await submit('fail', 'held', `held ${n}`))
  for (let n = 1; n <= 5; n++) await ended(await submit('fail', 'free', `free ${n}`))
  await admin('POST', '/keys/held/resume')
  await ended(held.at(-1))

  const { recentFailures } = await read('/status')
  expect(recentFailures.map(({ id }) => id)).toEqual(held.slice(-5).reverse())
  const page = await open(api, '/ui/failures')
  const countdown = (word, length) =>
    Array.from({ length }, (_, n) => `Error: It broke: ${word} ${length - n}`)
  await expectTexts(page, errors).toEqual([...countdown('held', 20), ...countdown('free', 5)])
  await expectTexts(page, groupCounts).toEqual(['20', '5'])

  await press(page, 'Dismiss all')
  await noticed(page, 'Dismissed 20 failures.')
  await press(page, 'Dismiss')
  await noticed(page, 'Dismissed the failure')
  await expectTexts(page, errors).toEqual(countdown('free', 4))
  await page.getByRole('link', { name: 'Dismissed 21' }).click()
  await press(page, 'Restore all')
  await noticed(page, 'Restored 20 failures.')
  await expectTexts(page, groupCounts).toEqual(['1'])

  const reader = await open(api, '/ui/failures', { ...phone, token: readToken })
  await expectTexts(reader, groupCounts).toEqual(['20', '4'])
  expect(await reader.locator('main .action').count()).toBe(0)
  expect(await scrollsSideways(reader)).toBe(false)
})

test("a search leads to a job and its attempts' errors, to a list, or says that it found nothing", async () => {
  const { api, read, submit, ended, work } = await startAdminFixture()
  await work()
  const markup = '<img src=x onerror=alert(1)>'
  const halted = await submit('halt', 'room:1', markup)
  for (let n = 1; n <= 26; n++) await ended(await submit('work', `account:${n}`))
  await expect.poll(async () => (await read(`/jobs/${halted}`)).errors, soon).toHaveLength(2)

  const page = await open(api, '/ui/jobs')
  await search(page, `  ${halted.slice(0, 23).toUpperCase()} `)
  await expectTexts(page, '.attempt b').toEqual(['Attempt 2', 'Attempt 1'])
  await expectTexts(page, '.attempt code').toEqual(Array(2).fill(`Error: It broke: ${markup}`))

  await search(page, markup)
  await page.getByText('Nothing was found').waitFor()

  await search(page, ' account: ')
  await page.getByRole('link', { name: 'Search further' }).click()
  await expectTexts(page, 'table[aria-label=Jobs] b').toHaveLength(25)
  await page.getByRole('link', { name: 'Next page' }).click()
  await expectTexts(page, 'table[aria-label=Jobs] small a').toEqual(['account:1'])

  await page.getByLabel('Key starts with').fill('')
  await page.getByLabel('Caller').fill(' ann ')
  await page.getByLabel('Status').selectOption('pending')
  await press(page, 'Filter')
  await expectTexts(page, 'table[aria-label=Jobs] b').toEqual(['halt'])
  await page.getByLabel('Mutation', { exact: true }).selectOption('work')
  await press(page, 'Filter')
  await page.getByText('No job matches.').waitFor()
})
