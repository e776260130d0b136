import { setTimeout as sleep } from 'node:timers/promises'
import { adminToken, readToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { startApi } from '@inturn/api/api.fixture'
import { proxyStore } from '@inturn/api/outage.fixture'
import { connect } from '@inturn/core'
import type { Locator, Page } from 'playwright-core'
import { expect, test } from 'vitest'
import { noticed, press, shareConsole, soon } from './console.ts'
import { phone, scrollsSideways } from './visitors.ts'

const open = shareConsole()

/** Moves the pointer onto a button, once that takes clicks, and returns where it is. */
async function aimAt(button: Locator) {
  await button.hover()
  const { x, y, width, height } = await button.boundingBox()
  return [x + width / 2, y + height / 2] as const
}

/**
 * Clicks twice at one spot, the second time 200 ms after the next page has loaded. The page's time
 * runs ten times slower meanwhile, so that a busy machine cannot make that click late.
 */
async function doubleClick(button: Locator) {
  const page = button.page()
  const spot = await aimAt(button)
  const devTools = await page.context().newCDPSession(page)
  await devTools.send('Animation.enable')
  await devTools.send('Animation.setPlaybackRate', { playbackRate: 0.1 })
  await Promise.all([page.waitForEvent('load'), page.mouse.click(...spot)])
  await sleep(2_000)
  await page.mouse.click(...spot)
  await devTools.send('Animation.setPlaybackRate', { playbackRate: 1 })
}

function recordActions(page: Page) {
  const sent: string[] = []
  page.on('request', (request) => {
    if (request.method() === 'POST') sent.push(request.url().replace(/.*\/actions\//, ''))
  })
  return sent
}

/** Waits until a live update that began after this call has been applied. */
async function updated(page: Page) {
  const isUpdate = (request) => request.resourceType() === 'fetch'
  await page.waitForRequest(isUpdate)
  await page.waitForRequest(isUpdate)
}

const rowOf = (page: Page, id: string) =>
  page.getByRole('table', { name: 'Latest jobs' }).getByRole('row').filter({ hasText: id })

test.each([true, false])(
  'a double click retries one job, and leaves a resumed key resumed (script: %s)',
  async (javaScriptEnabled) => {
    const { api, submit, work, ended, admin, read } = await startAdminFixture()
    await work()
    const ids = [await submit('fail', 'a'), await submit('fail', 'a'), await submit('fail', 'a')]
    await ended(ids[2])
    const page = await open(api, '?key=a', { javaScriptEnabled })
    const sent = recordActions(page)
    await doubleClick(rowOf(page, ids[1]).getByRole('button', { name: 'Retry' }))
    await noticed(page, `Retried the fail job ${ids[1]}.`)

    await admin('POST', '/keys/a/pause')
    await page.reload()
    await doubleClick(page.getByRole('button', { name: 'Resume' }))
    await aimAt(page.getByRole('button', { name: 'Pause' }))
    expect(sent).toEqual([`retry?job=${ids[1]}`, 'resume?key=a'])
    expect((await read('/keys/a')).paused).toBeNull()
  },
)

test('Enter pressed twice acts once, and so does a form that is sent twice', async () => {
  const { api, read, admin } = await startAdminFixture()
  const page = await open(api, '?key=a')
  await page.getByText('Unknown key').waitFor()
  await page.keyboard.press('Tab')
  await page.locator('a:focus').getByText('Skip to the content').waitFor()
  const sent = recordActions(page)
  const posted = page.waitForRequest((request) => request.method() === 'POST')
  for (const key of ['Enter', 'Tab', 'Enter', 'Enter']) await page.keyboard.press(key)
  await noticed(page, 'Paused the key a.')
  await page.keyboard.press('Enter')
  await aimAt(page.getByRole('button', { name: 'Resume' }))
  expect(sent).toEqual(['pause?key=a'])

  // Without script, a browser may send the form again before the first answer arrives.
  const body = (await posted).postData().replace('_view=', '_view=other')
  const headers = {
    authorization: `Bearer ${adminToken}`,
    'content-type': 'application/x-www-form-urlencoded',
  }
  const send = () =>
    fetch(`${api.url}/admin/actions/pause?key=b`, {
      method: 'POST',
      headers,
      body,
      redirect: 'manual',
    })
  expect((await send()).headers.get('location')).toBe('/admin?key=a')
  await admin('POST', '/keys/b/resume')
  await send()
  expect((await read('/keys/b')).paused).toBeNull()
})

test('a live update keeps typed text and selection, and the button under the pointer or the focus', async () => {
  const { api, submit, admin } = await startAdminFixture()
  const [first, second] = [await submit('work', 'a'), await submit('work', 'a')]
  const page = await open(api, '?key=a')
  const inLine = page.locator('.facts dd').first()
  await page.getByRole('searchbox').fill('half a wor')
  await page.getByRole('heading', { level: 1 }).locator('code').selectText()
  await admin('DELETE', `/jobs/${await submit('work', 'a')}`)
  await page.getByText('cancelled').waitFor()
  expect(await page.evaluate(() => String(getSelection()))).toBe('a')
  expect(await page.getByRole('searchbox').inputValue()).toBe('half a wor')
  await page.evaluate(() => getSelection().removeAllRanges())

  // The table above this one first grows and then shrinks.
  const cancel = rowOf(page, second).getByText('Cancel…')
  const spot = await aimAt(cancel)
  const rowAtSpot = () =>
    page.evaluate(
      ([x, y]) => document.elementFromPoint(x, y).closest('summary')?.closest('tr').textContent,
      spot,
    )
  const added = [await submit('work', 'a'), await submit('work', 'a')]
  await expect.poll(() => inLine.textContent(), soon).toBe('4')
  await expect.poll(rowAtSpot, soon).toContain(second)
  for (const id of [first, ...added]) await admin('DELETE', `/jobs/${id}`)
  await expect.poll(() => inLine.textContent(), soon).toBe('1')
  await expect.poll(rowAtSpot, soon).toContain(second)
  expect(await rowOf(page, added[0]).count()).toBe(0)
  await page.mouse.move(0, 0)
  await rowOf(page, added[0]).waitFor()

  await page.getByRole('button', { name: 'Stop updates' }).focus()
  await page.keyboard.press('Tab')
  await admin('POST', '/keys/a/pause')
  await updated(page)
  expect(await page.locator(':focus').textContent()).toBe('Pause')
  await page.getByRole('searchbox').focus()
  await page.getByRole('button', { name: 'Resume' }).waitFor()
})

test('updates stop on request and in a hidden tab, and never overlap', async () => {
  const { api } = await startAdminFixture()
  const page = await open(api, '?key=a')
  await page.clock.install()
  await page.addInitScript(() => {
    const { fetch } = window
    Object.assign(window, { fetches: 0, gate: undefined })
    window.fetch = async (url, { headers }) => {
      window.fetches++
      await window.gate
      return fetch(url, { headers })
    }
  })
  await page.reload()
  const fetchesInAMinute = async () => {
    const before = await page.evaluate('fetches')
    await page.clock.runFor(60_000)
    return (await page.evaluate('fetches')) - before
  }
  const setHidden = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, 'hidden', { value, configurable: true })
      document.dispatchEvent(new Event('visibilitychange'))
    }, value)

  await press(page, 'Stop updates')
  expect(await fetchesInAMinute()).toBe(0)
  await page.reload()
  await setHidden(true)
  await press(page, 'Start updates')
  expect(await fetchesInAMinute()).toBe(0)
  await page.evaluate('void (gate = new Promise(() => {}))')
  for (const isHidden of [false, true, false]) {
    await setHidden(isHidden)
    await page.clock.runFor(60_000)
  }
  expect(await page.evaluate('fetches')).toBe(1)
})

test('a page says that Postgres is down or the API unreachable, and recovers by itself', async () => {
  const { stores } = await startAdminFixture()
  await using postgres = await proxyStore(stores.database)
  await using api = await startApi({ adminToken, database: postgres.url }, stores)
  const before = await open(api, '?key=a')
  postgres.down()
  await before.getByRole('alert').getByText('Postgres is down. This page is from').waitFor()
  const during = await open(api, '/ui/keys?by=paused')
  await during.getByRole('status').getByText('Postgres is down').waitFor()
  expect(await during.content()).not.toContain('may have been recorded')

  postgres.refuse(false)
  await during.getByRole('heading', { name: 'Paused keys' }).waitFor()
  await before.getByRole('alert').waitFor({ state: 'hidden' })
  await before.context().setOffline(true)
  await before.getByRole('alert').getByText('The API is unreachable.').waitFor()
})

test('schedules are found, paused, resumed and run, and their ids stay text on a phone', async () => {
  const { api, stores, work, world, read } = await startAdminFixture()
  await using inturn = connect(stores)
  const odd = `b<img src=x>\u202e${'w'.repeat(150)}`
  for (const id of ['a', odd]) {
    await inturn.schedule(id, 'work', { key: 'k', text: id }, { everyMs: 3_600_000 })
  }
  await work()
  const page = await open(api, '/ui/schedules', phone)
  const ids = () => page.locator('tbody a code').allTextContents()
  const shown = odd.replace('\u202e', '\\u202e')
  await page.getByLabel('Id starts with').fill('b')
  await updated(page)
  await press(page, 'Filter')
  await expect.poll(ids, soon).toEqual([shown])
  await press(page, 'Pause')
  await noticed(page, `Paused the schedule ${shown}.`)
  expect(await scrollsSideways(page)).toBe(false)

  await page.goto(`${api.url}/admin/ui/schedules?status=paused`)
  expect(await ids()).toEqual([shown])
  await page.getByRole('link', { name: shown }).click()
  await page.getByRole('heading', { name: shown }).waitFor()
  await press(page, 'Run now')
  await page.getByText('committed').waitFor()
  expect(world.ran).toEqual([odd])
  expect(await scrollsSideways(page)).toBe(false)
  await press(page, 'Resume')
  await noticed(page, 'Resumed the schedule')
  expect((await read('/schedules?status=paused')).schedules).toEqual([])
})

test('every page in the navigation fits a phone, and shows the read-only token no button', async () => {
  const { api, submit, work, ended, stores } = await startAdminFixture()
  await using inturn = connect(stores)
  const key = `\u202e${'w'.repeat(400)}`
  await inturn.schedule('nightly', 'work', { key }, { cron: '0 2 * * *' })
  await work()
  const failed = await ended(await submit('fail', key, key))
  const pending = await submit('backOff', key, key)
  const page = await open(api, '', { ...phone, token: readToken })
  const entries = await page
    .locator('nav a:not([href$="/queues"])')
    .evaluateAll((links) => links.map((link) => link.getAttribute('href')))
  const details = [`key=${key}`, `job=${failed.id}`, `job=${pending}`].map((q) => `/admin?${q}`)
  for (const path of [...entries, ...details, '/admin/ui/schedule?id=nightly']) {
    expect((await page.goto(api.url + path)).status(), path).toBe(200)
    expect(await page.locator('form[method=post]').count(), path).toBe(0)
    expect(await page.locator('main').textContent(), path).not.toContain('\u202e')
    expect(await scrollsSideways(page), path).toBe(false)
  }
})
