import { randomUUID } from 'node:crypto'
import { atOnce } from '@inturn/test-support/crowd'
import { startProxy } from '@inturn/test-support/proxy'
import { shareSystem } from '@inturn/test-support/system'
import { expect, onTestFinished, test } from 'vitest'
import { expectTexts, phone, scrollsSideways, shareBrowser } from './visitors.ts'

const visit = shareBrowser()
const system = shareSystem({ app: 'examples/rooms/app.ts', workers: 2 })

const order = [
  { name: 'Stew', price: 9_000, quantity: 1 },
  { name: 'Cider', price: 2_000, quantity: 5 },
]

/** Gives the room's path. */
async function openRoom(title = 'Dinner', items = order) {
  const roomId = randomUUID()
  const headers = { 'x-diner-secret': randomUUID() }
  await system.call('openRoom', { roomId, title, items }, { headers })
  return `/rooms/${roomId}`
}

async function join(url, name, options?) {
  const page = await visit(url, options)
  await page.getByLabel('Your name').fill(name)
  await button(page, 'Join').click()
  await button(page, 'Leave').waitFor()
  return page
}

const button = (page, name) => page.getByRole('button', { name })
const expectTotal = (page, total) => expectTexts(page, '#progress strong').toEqual([total])

async function proxyToApi() {
  const proxy = await startProxy(Number(new URL(system.apis[0].url).port))
  onTestFinished(() => proxy.close())
  return { ...proxy, url: `http://127.0.0.1:${proxy.port}` }
}

test('four browsers on two API processes grab the last item: one gets it, three are told, all agree', async () => {
  const path = await openRoom()
  const pages = await atOnce(4, (index) => join(system.apis[index % 2].url + path, `D${index}`))

  // The workers are frozen until all four jobs are in line, so that each page thinks it is in time.
  for (const worker of system.workers) worker.signal('SIGSTOP')
  try {
    await atOnce(4, (index) => button(pages[index], 'Take one Stew').click())
    const waiting = () => system.sql`select from inturn.jobs where status = 'pending'`
    await expect.poll(waiting, { timeout: 30_000 }).toHaveLength(4)
  } finally {
    for (const worker of system.workers) worker.signal('SIGCONT')
  }

  await atOnce(4, (index) => expectTotal(pages[index], '₩9,000'))
  const winner = await pages[0].locator('.takers span').textContent()
  for (const [index, page] of pages.entries()) {
    await expectTexts(page, '.takers span').toEqual([winner])
    const words = winner === `D${index}` ? '' : 'Too late: there is no Stew left.'
    await expectTexts(page, '#refusal').toEqual([words])
  }

  const fifth = await visit(system.apis[0].url + path)
  await fifth.getByLabel('Your name').fill('Late')
  await button(fifth, 'Join').click()
  await expectTexts(fifth, '#refusal').toEqual(['The table is full: it seats 4.'])
})

test('a reload keeps the seat and the picks, and another tab can be another diner', async () => {
  const page = await join(system.apis[0].url + (await openRoom()), 'Ada')
  await button(page, 'Take one Stew').click()
  await expectTotal(page, '₩9,000')

  await page.reload()
  await button(page, 'Take one Cider').click()
  await expectTexts(page, '#members .share').toEqual(['₩11,000'])

  const opened = page.context().waitForEvent('page')
  await page.getByRole('link', { name: 'diner 2' }).click()
  await (await opened).getByLabel('Your name').fill('Ben')
  await button(await opened, 'Join').click()
  await expectTexts(page, '#members .name').toEqual(['Ada', 'Ben'])
})

test('after a dropped connection a page catches up, and each of its clicks counts once', async () => {
  const path = await openRoom()
  const proxy = await proxyToApi()
  const ada = await join(proxy.url + path, 'Ada')
  const ben = await join(system.apis[1].url + path, 'Ben')

  // This click arrives, but its answer is lost. Frames are masked, so the pattern is their length.
  proxy.refuse(true)
  const dropped = proxy.dropReplyTo(/.{100}/s)
  await button(ada, 'Take one Cider').click()
  await dropped
  await expectTexts(ada, '#connection').toEqual(['Reconnecting…'])
  await button(ben, 'Take one Stew').click()
  await expectTotal(ben, '₩11,000')
  // This one is made with no connection.
  await button(ada, 'Take one Cider').click()

  proxy.retarget(Number(new URL(system.apis[1].url).port))
  proxy.refuse(false)
  await expectTotal(ada, '₩13,000')
  // It stands in line behind whatever was sent again.
  await button(ada, 'I’m ready').click()
  for (const page of [ada, ben]) {
    await page.getByText('✓ ready').waitFor()
    expect(await page.locator('#members .share').allTextContents()).toEqual(['₩4,000', '₩9,000'])
  }
})

test('a connection that goes silent is given up, and the click that it swallowed is sent again', async () => {
  const proxy = await proxyToApi()
  const page = await visit(proxy.url + (await openRoom()))
  await page.clock.install()
  await page.reload()
  await page.getByLabel('Your name').fill('Ada')
  await button(page, 'Join').click()
  await button(page, 'Leave').waitFor()

  proxy.stall(true)
  await button(page, 'Take one Cider').click()
  await page.clock.runFor(40_000)
  await expectTexts(page, '#connection').toEqual(['Reconnecting…'])

  proxy.cut()
  proxy.stall(false)
  await expectTotal(page, '₩2,000')
  await button(page, 'I’m ready').click()
  await page.getByText('✓ ready').waitFor()
  await expectTotal(page, '₩2,000')
})

test('clicks keep their order when the first meets an outage', async () => {
  const page = await join(system.apis[0].url + (await openRoom()), 'Ada')
  await system.sql.begin(async (tx) => {
    await tx`lock table inturn.jobs in exclusive mode`
    await button(page, 'Take one Stew').click()
    await button(page, 'Put back one Stew').click()
    await page.getByText('Reconnecting').waitFor()
  })
  await button(page, 'Take one Cider').click()
  await expectTexts(page, '#members .share').toEqual(['₩2,000'])
  await expectTexts(page, '#refusal').toEqual([''])
})

test('taps made offline cannot leave one ready for a share that was never shown', async () => {
  const proxy = await proxyToApi()
  const page = await join(proxy.url + (await openRoom()), 'Ada')
  proxy.refuse(true)
  proxy.cut()
  await button(page, 'Take one Stew').click()
  await button(page, 'I’m ready').click()
  proxy.refuse(false)
  await expectTexts(page, '#refusal').toEqual(['Your share is now ₩9,000. Still ready?'])
  await expectTotal(page, '₩9,000')
  await button(page, 'I’m ready').click()
  await page.getByText('✓ ready').waitFor()
})

test('a double click on Join or Leave is refused nothing, however quick or slow', async () => {
  const page = await visit(system.apis[0].url + (await openRoom()))
  await page.getByLabel('Your name').fill('Ada')
  const said: string[] = []
  await page.exposeFunction('report', (words) => words && said.push(words))
  await page.locator('#refusal').evaluate((node) => {
    new MutationObserver(() => Object(window).report(node.textContent)).observe(node, {
      childList: true,
    })
  })
  const clickTwiceAtOnce = (name) =>
    button(page, name).evaluate((node: HTMLElement) => [node.click(), node.click()])
  await clickTwiceAtOnce('Join')
  await clickTwiceAtOnce('Leave')
  await button(page, 'Join').click()
  await button(page, 'Leave').click()
  await button(page, 'Join').waitFor()
  // The page has moved, and put another button under the pointer.
  await button(page, 'Take one Cider').hover()
  await page.mouse.down({ clickCount: 2 })
  await page.mouse.up({ clickCount: 2 })

  await button(page, 'Join').click()
  await button(page, 'Take one Cider').dblclick()
  await expectTotal(page, '₩4,000')
  expect(said).toEqual([])
})

test('a page whose subscription is refused reads the room afresh', async () => {
  const page = await join(system.apis[0].url + (await openRoom()), 'Ada')
  // As after a restore from a backup: the page knows of events that the server does not.
  const fromTheFuture = async (route) => {
    const { room, after, you } = await (await route.fetch()).json()
    await route.fulfill({ json: { room: { ...room, title: 'Lost' }, after: after + 5, you } })
  }
  await page.route('**/state', fromTheFuture, { times: 1 })
  await page.reload()
  await expectTexts(page, 'h1').toEqual(['Dinner'])
  await button(page, 'Take one Stew').click()
  await expectTotal(page, '₩9,000')
})

test('a room can be opened, joined and settled by keyboard alone', async () => {
  const page = await visit(`${system.apis[0].url}/rooms`)
  const { keyboard } = page
  const hasFocus = (control) => control.first().evaluate((node) => node === document.activeElement)
  async function tabTo(control, key = 'Tab') {
    await control.first().waitFor()
    for (let presses = 0; !(await hasFocus(control)); presses++) {
      expect(presses).toBeLessThan(30)
      await keyboard.press(key)
    }
  }

  for (let lines = 4; lines > 0; lines--) {
    await tabTo(button(page, 'Remove this item'), lines === 4 ? 'Tab' : 'Shift+Tab')
    await keyboard.press('Enter')
  }
  await keyboard.press('Enter')
  for (const text of ['Tea', '1500', '2']) {
    await keyboard.type(text)
    await keyboard.press('Tab')
  }
  await tabTo(button(page, 'Open the room'))
  await keyboard.press('Enter')

  await tabTo(page.getByLabel('Your name'))
  await keyboard.type('Ada\n')
  await button(page, 'Leave').waitFor()
  // The focus moves to the first item, and stays there while the room is redrawn.
  for (const total of ['₩1,500', '₩3,000']) {
    await keyboard.press('Space')
    await expectTotal(page, total)
  }
  await tabTo(button(page, 'Settle'))
  await keyboard.press('Enter')
  await expectTexts(page, '#refusal').toEqual(['Still waiting for Ada to be ready.'])
  for (const key of ['Shift+Tab', 'Space', 'Tab', 'Enter']) await keyboard.press(key)
  await expectTexts(page, '#settled:focus').toEqual(['Settled. You pay ₩3,000.'])
})

test('on a phone, names are text in any script, and the longest fit the screen', async () => {
  const [title, dish, name] = [
    '<h2>금요일</h2>',
    'W'.repeat(40),
    '<img src=x>김민준 & 🍜'.padEnd(40, '가'),
  ]
  const path = await openRoom(title, [{ name: dish, price: 1_000_000_000, quantity: 1 }])
  const page = await join(system.apis[0].url + path, name, phone)
  await button(page, `Take one ${dish}`).tap()
  await expectTotal(page, '₩1,000,000,000')
  await button(page, 'Settle').tap()

  await expectTexts(page, '#refusal').toEqual([`Still waiting for ${name} to be ready.`])
  await expectTexts(page, 'h1, bdi').toEqual([title, name, dish, name])
  expect(await scrollsSideways(page)).toBe(false)
})

test('at the foot of a long order on a phone, the status and a refusal show, and cover no button', async () => {
  const items = Array.from({ length: 12 }, (_, index) => ({ ...order[0], name: `Dish ${index}` }))
  const page = await join(system.apis[0].url + (await openRoom('Feast', items)), 'Ada', phone)
  await button(page, 'Put back one Dish 11').evaluate((node) => node.scrollIntoView(false))
  await button(page, 'Put back one Dish 11').tap()
  await expectTexts(page, '#refusal').toEqual(['You have no Dish 11 to put back.'])

  const hidden = await page
    .locator('#connection, #refusal, #items li:last-child button')
    .evaluateAll((nodes) =>
      nodes.flatMap((node) => {
        const { x, y, width, height } = node.getBoundingClientRect()
        return document.elementFromPoint(x + width / 2, y + height / 2) === node
          ? []
          : node.outerHTML
      }),
    )
  expect(hidden).toEqual([])
})

test("a link with a slash at its end opens the room, where one's own name is whole", async () => {
  const page = await join(`${system.apis[0].url}${await openRoom()}/`, 'WWMMWWM', {
    viewport: { width: 1200, height: 800 },
  })
  const name = page.locator('#members .name')
  expect(await name.evaluate((node) => node.scrollWidth - node.clientWidth)).toBe(0)
})

test('a wrong link and a wrong order are each explained', async () => {
  const page = await visit(`${system.apis[0].url}/rooms/${randomUUID()}`, phone)
  await page.getByRole('link', { name: 'open a new one' }).tap()
  await page.getByLabel('Item', { exact: true }).nth(1).fill('  ')
  await button(page, 'Open the room').tap()

  const words = 'Check the name of item 2: expected 1 to 40 characters on one line.'
  await expectTexts(page, '#refusal').toEqual([words])
  expect(await scrollsSideways(page)).toBe(false)
})
