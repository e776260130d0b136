import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { adminToken, startAdminFixture } from '@inturn/api/admin/admin.fixture'
import { createLocks } from '@inturn/locks'
import type { Page } from 'playwright-core'
import { expect, onTestFinished, test } from 'vitest'
import { launchChromium } from './chromium.ts'
import { press, search, shareConsole, soon } from './console.ts'
import { phone, scrollsSideways } from './visitors.ts'

const open = shareConsole()
const httpCredentials = { username: 'any', password: adminToken }

function openKey(page: Page, key: string) {
  return page.goto(page.url().replace(/\/admin.*/, `/admin?${new URLSearchParams({ key })}`))
}

/** What the page of a key says, once it is right or the time is up. */
function expectReason(page: Page, key: string) {
  return expect.poll(async () => {
    await openKey(page, key)
    return await page.getByRole('status').innerText()
  }, soon)
}

test('the page says why each key waits', async () => {
  const { api, submit, work, stores, world, redis } = await startAdminFixture({
    withRedisProxy: true,
  })
  const page = await open(api)
  await expectReason(page, 'busy').toMatch(/^Unknown key/)
  await submit('hang', 'busy')
  await expectReason(page, 'busy').toMatch(/^No workers/)

  await using locks = createLocks({ redis: stores.redis, namespace: stores.namespace })
  await using _lease = await locks.acquire('held')
  await submit('fail', 'held')
  await submit('backOff', 'shaky', 'no route')
  const halted = await submit('halt', 'halted')
  await submit('fresh', 'fresh')
  await submit('work', 'newer')
  await submit('fail', ['second', 'shaky'])
  await work({ isOutdated: true, concurrency: 2 })

  await expectReason(page, 'busy').toMatch(
    `Running\n\nA worker is running its jobs: process ${process.pid}`,
  )
  expect(await page.locator('.facts').innerText()).toMatch(/A worker\s+Process \d+ on .*\d+ s left/)
  await expectReason(page, 'held').toMatch(/^Locked directly/)
  await expectReason(page, 'shaky').toMatch(/^Backing off.*Attempt 1 failed: .*It broke: no route/s)
  await expectReason(page, 'halted').toMatch(`Paused\n\nJob ${halted} used up its attempts`)
  await expectReason(page, 'fresh').toMatch('No worker knows the mutation fresh')
  await expectReason(page, 'newer').toMatch('No worker knows version 2 of work')
  await expectReason(page, 'second').toMatch(/^Behind another key/)
  await page.getByRole('status').getByRole('link', { name: 'shaky' }).click()
  await page.getByRole('heading', { name: 'shaky' }).waitFor()

  await submit('hang', 'busier')
  await expectReason(page, 'busier').toMatch(/^Running/)
  await submit('fail', 'crowded')
  await expectReason(page, 'crowded').toMatch(/^Waiting for a slot/)

  await page.getByRole('link', { name: 'Keys', exact: true }).click()
  const oldest = page.getByRole('region', { name: 'Oldest lines' })
  expect(await oldest.getByRole('row').nth(3).innerText()).toMatch(/shaky\s+Backing off\s+2/)
  await oldest.getByRole('link', { name: 'More' }).click()
  await page.getByRole('link', { name: 'crowded' }).waitFor()

  redis.down()
  await expectReason(page, 'crowded').toMatch(/^Redis is down/)
  world.release()
})

test('the page pauses, resumes, cancels and retries, and finds a job by its id', async () => {
  const { api, submit, work, ended, world } = await startAdminFixture()
  await work()
  const page = await open(api)
  await openKey(page, 'a')
  await press(page, 'Pause')
  await page.getByText('An operator paused the key').waitFor()

  const [dropped, failed] = [await submit('work', 'a', 'dropped'), await submit('fail', 'a', 'x')]
  await page.reload()
  await page.getByText('Cancel…').first().click()
  await press(page, 'Cancel job')
  await page.getByRole('row', { name: new RegExp(`${dropped}.*cancelled`) }).waitFor()
  const stale = await open(api, `?job=${failed}`)
  await press(stale, 'Stop updates')
  await press(page, 'Resume')
  expect((await ended(failed)).status).toBe('failed')

  await stale.getByText('Cancel…').click()
  await press(stale, 'Cancel job')
  await stale.getByText('This job has ended already, as failed.').waitFor()

  world.isBroken = false
  await search(page, ` ${failed.toUpperCase()} `)
  expect(await page.locator('pre').first().innerText()).toMatch(/It broke: x.*admin\.fixture/s)
  await press(page, 'Retry')
  await page.getByText(`Retries ${failed}`).waitFor()
  await expect.poll(() => world.ran, soon).toEqual(['x'])

  await search(page, '00000000-0000-4000-8000-000000000000')
  await page.getByText('No job has this id').waitFor()
})

test('keys, inputs and errors stay text, and fit a phone', async () => {
  const { api, submit, work, ended } = await startAdminFixture()
  const markup = `"'><img src=x><script>throw 1</script>&amp;${'w'.repeat(200)}`
  await work()
  const id = await submit('fail', [markup, '..'], markup)
  await ended(id)
  await submit('backOff', [markup, '..'], markup)
  const page = await open(api, '/ui/keys', phone)
  for (const text of [undefined, id, '..', markup]) {
    if (text) await search(page, text)
    expect(await page.locator('main').textContent()).toContain(markup)
    expect(await page.locator('main img, main script').count()).toBe(0)
    expect(await scrollsSideways(page)).toBe(false)
  }
  await press(page, 'Pause')
  await page.getByRole('button', { name: 'Resume' }).waitFor()
  expect(await page.getByRole('heading', { level: 1 }).textContent()).toBe(markup)
})

test('a page on another port or site can neither act nor read with the credentials of the browser', async () => {
  const { api, submit, read } = await startAdminFixture()
  const id = await submit('work', 'a')
  const answered: string[] = []
  api.server.server.on('request', (request, response) =>
    response.on('finish', () => {
      if (request.url.includes('forged') && request.headers.authorization) {
        answered.push(`${request.method} ${response.statusCode}`)
      }
    }),
  )
  const other = createServer((_, response) => response.end('<!doctype html><body>'))
  await new Promise<void>((resolve) => other.listen(0, '127.0.0.1', resolve))
  const browser = await launchChromium()
  onTestFinished(async () => {
    await browser.close()
    other.close()
  })
  const page = await browser.newPage({ httpCredentials })
  await page.goto(`${api.url}/admin`)

  for (const host of ['127.0.0.1', 'localhost']) {
    await page.goto(`http://${host}:${(other.address() as AddressInfo).port}`)
    const reads = await page.evaluate(
      async ([admin, id]) => {
        const attempt = (path: string, init: RequestInit) =>
          fetch(admin + path, { credentials: 'include', ...init }).then(
            (response) => response.text(),
            () => '',
          )
        return [
          await attempt('/keys/forged/pause', { method: 'POST', mode: 'no-cors' }),
          await attempt(`/jobs/${id}`, { method: 'DELETE' }),
          await attempt(`/queues/api/queues/jobs/${id}/clean`, { method: 'PUT' }),
          await attempt(`/jobs/${id}`, {}),
        ]
      },
      [`${api.url}/admin`, id],
    )
    expect(reads.join('')).toBe('')
    await page.setContent(
      `<form method="post" action="${api.url}/admin/actions/pause?key=forged"><button>Go</button></form>`,
    )
    await press(page, 'Go')
    await page.getByText('Pages of other origins may not use /admin').waitFor()
  }
  // The browser did lend its credentials, so it is the guard that stopped these.
  expect(new Set(answered)).toEqual(new Set(['POST 403']))
  expect(await read('/status')).toMatchObject({ backlog: 1, pausedKeys: 0 })

  await page.goto(`http://localhost:${(other.address() as AddressInfo).port}`)
  await page.setContent(`<a href="${api.url}/admin?key=a">An alert</a>`)
  await page.getByRole('link').click()
  await page.getByRole('heading', { name: 'a', exact: true }).waitFor()
})
