import { randomUUID } from 'node:crypto'
import { range } from '@inturn/test-support/crowd'
import { shareSystem } from '@inturn/test-support/system'
import { expect, test } from 'vitest'
import { expectTexts, phone, scrollsSideways, shareBrowser } from './visitors.ts'

const adminToken = randomUUID()
const visit = shareBrowser()
const system = shareSystem({
  app: 'examples/app.ts',
  apis: 1,
  workers: 2,
  env: { INTURN_ADMIN_TOKEN: adminToken },
})

const openTour = (options?) => visit(`${system.apis[0].url}/`, options)
const press = (page, name) => page.getByRole('button', { name }).click()
const expectEnding = (page, demo) => expectTexts(page, `#${demo} .ending > *`)
const tiles = (page, demo, status) => page.locator(`#${demo} [data-status=${status}]`)

test('the double click pays once, and so does the next, by keyboard', async () => {
  const page = await openTour()
  const ending = ['$75.00 left', '2 requests, 1 job: 1 committed.']
  await press(page, 'Pay twice')
  await expectEnding(page, 'double-click').toEqual(ending)
  await page.keyboard.press('Enter')
  await expectEnding(page, 'double-click').toEqual(ending)

  const accounts = await system.sql`select cents::int from accounts where id like 'tour-%'`
  expect(accounts).toEqual([{ cents: 7_500 }, { cents: 7_500 }])
})

test('the double click pays once when one of its requests fails for 4 s', async () => {
  const page = await openTour()
  let requests = 0
  let failUntil = 0
  await page.route('**/mutations/withdraw*', async (route) => {
    if (++requests > 1)
      return failUntil && Date.now() > failUntil ? route.continue() : route.abort()
    const response = await route.fetch()
    failUntil = Date.now() + 4_000
    await route.fulfill({ response })
  })
  await press(page, 'Pay twice')
  await page.locator('#double-click .ending strong').waitFor()
  await expectEnding(page, 'double-click').toEqual([
    '$75.00 left',
    '2 requests, 1 job: 1 committed.',
  ])
})

test('a demo that cannot reach the server says so in plain words', async () => {
  const page = await openTour()
  await page.route('**/accounts/*', (route) => route.abort())
  await press(page, 'Pay twice')
  await expectTexts(page, '#double-click .ending').toEqual([
    'We can’t reach the server. Check that it is running, and try again.',
  ])
})

test('the 100 likes show as pending while they wait, and then each has a count of its own', async () => {
  const page = await openTour()
  const release = await holdBack(page, 'like')
  await press(page, 'Send 100 likes')
  try {
    await expect.poll(() => tiles(page, 'likes', 'pending').count(), { timeout: 30_000 }).toBe(100)
  } finally {
    release()
  }

  await expectEnding(page, 'likes').toEqual(['100 likes', '100 requests, 100 jobs: 100 committed.'])
  const counts = await tiles(page, 'likes', 'committed').allTextContents()
  expect(counts.map(Number).sort((a, b) => a - b)).toEqual(range(100, 1))
})

/** Freezes the workers before the first job of the mutation is sent. Gives what thaws them. */
async function holdBack(page, mutation) {
  const signal = (name) => system.workers.map((worker) => worker.signal(name))
  const freeze = (route) => {
    signal('SIGSTOP')
    return route.continue()
  }
  await page.route(`**/mutations/${mutation}`, freeze, { times: 1 })
  return () => signal('SIGCONT')
}

test('the flash sale sells 10 rooms to 100 guests, and fits a phone', async () => {
  const page = await openTour(phone)
  await press(page, 'Start the sale')

  await expectEnding(page, 'flash-sale').toEqual([
    '0 rooms left',
    '100 requests, 100 jobs: 10 committed, 90 rejected as sold_out.',
  ])
  expect(await tiles(page, 'flash-sale', 'committed').count()).toBe(10)
  expect(await tiles(page, 'flash-sale', 'rejected').count()).toBe(90)
  expect(await system.sql`select from bookings`).toHaveLength(10)
  expect(await scrollsSideways(page)).toBe(false)
})

test('each guest in the flash sale sees their true place in line, and the first ten get a room', async () => {
  const page = await openTour()
  // The page opens the sale by cancelling the job that holds it up.
  let openSale: () => void
  const isChecked = new Promise<void>((resolve) => {
    openSale = resolve
  })
  await page.route('**/jobs/*', async (route) => {
    if (route.request().method() === 'DELETE') await isChecked
    await route.continue()
  })
  const shown = (status) =>
    tiles(page, 'flash-sale', status).evaluateAll((all) =>
      all.map(({ textContent, title }) => ({ place: Number(textContent), id: title.slice(4, 40) })),
    )
  const placed = async () => (await shown('pending')).filter(({ place }) => place > 0)
  await press(page, 'Start the sale')
  await expect.poll(placed, { timeout: 30_000 }).toHaveLength(100)

  const line = await system.sql`
    select row_number() over (order by seq)::int as place, id from inturn.jobs
    where mutation = 'book' and status = 'pending' order by seq`
  expect((await placed()).toSorted((a, b) => a.place - b.place)).toEqual([...line])

  openSale()
  await expectEnding(page, 'flash-sale').toContain('0 rooms left')
  const idsOf = (jobs) => jobs.map(({ id }) => id).toSorted()
  expect(idsOf(await shown('committed'))).toEqual(idsOf(line.slice(0, 10)))
})

test('a link leads to a room, which works in the joined app too', async () => {
  const page = await openTour()
  await page.getByRole('link', { name: 'Split a bill' }).click()
  await press(page, 'Open the room')
  await page.getByLabel('Your name').fill('민준')
  await press(page, 'Join')
  await press(page, 'Take one Kimchi stew')
  await expectTexts(page, '#members .share').toEqual(['₩9,000'])
})

test('a link leads to Bull Board, which shows a job with its input and refusal', async () => {
  const job = await system.call('withdraw', { accountId: 'carol', cents: 4_321 })
  const page = await openTour({ httpCredentials: { username: 'any', password: adminToken } })
  await page.getByRole('link', { name: 'See every job' }).click()
  await page.getByRole('link', { name: 'jobs', exact: true }).first().click()
  // The front page has a Completed tab too, and may still be showing.
  await page.locator('a[href*="/queue/jobs"]', { hasText: /^completed/i }).click()
  await page.getByRole('link', { name: job.id }).click()

  await page.waitForURL(`**/jobs/${job.id}*`)
  await page.getByText('rejected (insufficient_funds) · withdraw').first().waitFor()
  await expect.poll(() => page.locator('main').innerText(), { timeout: 30_000 }).toContain('4321')
})

test('a link leads to /docs, whose form runs a mutation', async () => {
  const page = await openTour()
  await page.getByRole('link', { name: 'Send your own' }).click()
  await page.getByText('/mutations/deposit', { exact: true }).click()
  await press(page, 'Try it out')
  await page.locator('textarea').fill('{"accountId":"bob","cents":234}')
  await page.getByPlaceholder('Prefer').fill('wait=30')
  await press(page, 'Execute')

  const answer = page.locator('.live-responses-table')
  await expect.poll(() => answer.innerText(), { timeout: 30_000 }).toContain('"balance": 1234')
})
