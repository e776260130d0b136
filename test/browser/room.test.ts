import { randomUUID } from 'node:crypto'
import { atOnce } from '@inturn/test-support/crowd'
import { startProxy } from '@inturn/test-support/proxy'
import { shareSystem } from '@inturn/test-support/system'
import { describe, expect, onTestFinished, test } from 'vitest'
import { dinersOn } from '../../examples/rooms/diners.fixture.ts'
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
const expectAnswered = (page) => expectTexts(page, '[aria-busy=true]').toEqual([])
/** The second click of a double click, wherever the pointer is by then. */
async function clickAgain({ mouse }) {
  await mouse.down({ clickCount: 2 })
  await mouse.up({ clickCount: 2 })
}
/** Clicks are answered in order, so every earlier one has had its effect when this refusal shows. */
async function expectNoStew(page) {
  await button(page, 'Put back one Stew').click()
  await expectTexts(page, '#refusal').toEqual(['You have no Stew to put back.'])
}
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
    const waiting = () =>
      system.sql`select from inturn.jobs where status = 'pending' and mutation = 'pickItem'`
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
  const path = await openRoom('Dinner', [...order, { name: 'Tea', price: 2_000, quantity: 5 }])
  const proxy = await proxyToApi()
  const ada = await join(proxy.url + path, 'Ada')
  // Otherwise this request could be the one whose answer is dropped.
  await ada.route('**/markPresent', (route) => route.abort())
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
  await button(ada, 'Take one Tea').click()

  proxy.retarget(Number(new URL(system.apis[1].url).port))
  proxy.refuse(false)
  await expectTotal(ada, '₩13,000')
  // It stands in line behind whatever was sent again.
  await button(ada, 'I’m ready').click()
  for (const page of [ada, ben]) {
    await page.getByText('✓ ready').waitFor()
    await expectTexts(page, '#members .share').toEqual(['₩4,000', '₩9,000'])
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
  await clickAgain(page)

  await button(page, 'Join').click()
  await button(page, 'Leave').waitFor()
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
    await tabTo(button(page, 'Remove this item'))
    await keyboard.press('Enter')
  }
  await tabTo(button(page, 'Add an item'))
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
  await tabTo(button(page, 'Take one Tea'))
  // The focus stays there while the room is redrawn.
  for (const total of ['₩1,500', '₩3,000']) {
    await keyboard.press('Space')
    await expectTotal(page, total)
    await expectAnswered(page)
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
  await expectTexts(page, 'h1, bdi:visible').toEqual([title, name, dish, name])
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

describe('closed tabs, double clicks and outages', () => {
  test('a member who closed the tab shows as away, can come back, and can have their seat freed', async () => {
    const path = await openRoom('Dinner', [order[0]])
    const url = system.apis[0].url + path
    const ben = await join(url, 'Ben')
    await button(ben, 'Take one Stew').click()
    await expectTotal(ben, '₩9,000')
    const ada = await visit(url)
    await ada.clock.install()
    await ada.reload()
    await ada.getByLabel('Your name').fill('Ada')
    await button(ada, 'Join').click()
    await button(ada, 'Leave').waitFor()
    const roomId = path.split('/')[2]

    async function closeForAMinute(tab) {
      await tab.close()
      // A request that the tab sent just before it closed may still arrive, so this is repeated.
      const minuteLater = async () => {
        await system.sql`
          update rooms set members = jsonb_set(members, '{0,seenAt}', ${String(Date.now() - 60_000)}::text::jsonb)
          where id = ${roomId}`
        await ada.clock.fastForward(15_000)
        return ada.locator('#members li').first().innerText()
      }
      await expect.poll(minuteLater, { timeout: 30_000, interval: 1_500 }).toContain('away')
    }
    await closeForAMinute(ben)
    const back = await ben.context().newPage()
    await back.goto(url)
    await button(ada, 'Free up the seat of Ben').waitFor({ state: 'hidden' })
    await expectTexts(back, '#members .share').toEqual(['₩9,000', '₩0'])

    await closeForAMinute(back)
    await button(ada, 'Free up the seat of Ben').click()
    await button(ada.getByRole('dialog'), 'Free the seat').press('Enter')
    await expectTexts(ada, '#members .name').toEqual(['Ada'])
    await button(ada, 'Take one Stew').click()
    await expectTotal(ada, '₩9,000')
    await button(ada, 'I’m ready').click()
    await expectTexts(ada, '#settled').toEqual([''])
    await button(ada, 'Settle').click()
    await expectTexts(ada, '#settled:visible').toEqual(['Settled. You pay ₩9,000.'])
    // The controls must be gone by the time that the message shows, so this does not wait.
    expect(await ada.locator('button:visible, input:visible').count()).toBe(0)
  })

  test('a room stored without `seenAt` opens, and a member whose seat is freed is told and can join again', async () => {
    const path = await openRoom()
    const roomId = path.split('/')[2]
    const page = await join(system.apis[0].url + path, 'Ada')
    await page.route('**/markPresent', (route) => route.abort())
    await system.sql`update rooms set members = members #- '{0,seenAt}' where id = ${roomId}`
    await page.reload()
    await expectTexts(page, '#members .name').toEqual(['Ada'])

    const other = dinersOn(system).newDiner(roomId)
    await other.call('markPresent')
    await other.call('freeSeat', { member: (await other.read()).room.members[0].id })
    await expectTexts(page, '#refusal').toEqual([
      'Your seat was freed while you were away. You can join again.',
    ])
    expect(await button(page, 'Leave').isVisible()).toBe(false)
    await page.getByLabel('Your name').fill('Ada')
    await button(page, 'Join').click()
    await expectTexts(page, '#members .name').toEqual(['Ada'])
  })

  test('a second Enter on Join takes nothing, and a second Enter on Leave does not join again', async () => {
    const page = await visit(system.apis[0].url + (await openRoom()))
    await page.getByLabel('Your name').fill('Ada')
    await page.keyboard.press('Enter')
    await button(page, 'Leave').waitFor()
    await page.keyboard.press('Enter')
    await expectNoStew(page)

    await button(page, 'Leave').press('Enter')
    await button(page, 'Join').waitFor()
    await page.keyboard.press('Enter')
    await button(page, 'Take one Stew').click()
    await expectTexts(page, '#refusal').toEqual(['Join the table first.'])
  })

  test('a double click takes one portion, and a double click or a second Enter leaves one ready', async () => {
    const page = await join(system.apis[0].url + (await openRoom()), 'Ada')
    await button(page, 'Take one Cider').click()
    await expectTotal(page, '₩2,000')
    await expectAnswered(page)
    await clickAgain(page)
    await button(page, 'I’m ready').click()
    await page.getByText('✓ ready').waitFor()
    await expectAnswered(page)
    await clickAgain(page)
    await page.keyboard.press('Enter')
    await expectNoStew(page)
    expect(await page.locator('#members li').first().innerText()).toMatch(/₩2,000.*✓ ready/s)

    await button(page, 'Still choosing').click()
    await page.getByText('you · choosing').waitFor()
  })

  test('three taps on an item while reconnecting show as waiting, and take one portion', async () => {
    const proxy = await proxyToApi()
    const page = await join(proxy.url + (await openRoom()), 'Ada', phone)
    proxy.refuse(true)
    proxy.cut()
    await expectTexts(page, '#connection').toEqual(['Reconnecting…'])
    for (let taps = 0; taps < 3; taps++) await button(page, 'Take one Cider').dispatchEvent('click')
    const stock = () => expectTexts(page, '#items li:last-child .faint')
    await stock().toEqual(['₩2,000 · waiting to take one…'])

    proxy.refuse(false)
    await expectNoStew(page)
    await stock().toEqual(['₩2,000 · 4 of 5 left'])
  })

  test('a refusal follows the room, and goes when it stops being true', async () => {
    const url = system.apis[0].url + (await openRoom('Dinner', [order[0]]))
    const ada = await join(url, 'Ada')
    const ben = await join(url, 'Ben')
    await button(ben, 'Take one Stew').click()
    await expectTotal(ada, '₩9,000')
    await button(ada, 'Settle').click()
    await expectTexts(ada, '#refusal').toEqual(['Still waiting for Ada and Ben to be ready.'])
    await button(ben, 'I’m ready').click()
    await expectTexts(ada, '#refusal').toEqual(['Still waiting for Ada to be ready.'])

    await button(ben, 'Settle').click()
    await expectTexts(ben, '#refusal').toEqual(['Still waiting for Ada to be ready.'])
    await button(ada, 'I’m ready').click()
    await expectTexts(ben, '#refusal').toEqual([''])
    await button(ada, 'Settle').click()
    await ben.getByText('Settled. You pay').waitFor()
    await expectTexts(ben, '#refusal').toEqual([''])
  })

  test('the order form has the same lines and total after going back from the room', async () => {
    const page = await visit(`${system.apis[0].url}/rooms`)
    await page.getByLabel('Table').fill('Lunch')
    await button(page, 'Remove this item').first().click()
    for (const name of ['Tea', 'Rice']) {
      await button(page, 'Add an item').press('Enter')
      await page.getByLabel('Item', { exact: true }).last().fill(name)
      await page.getByLabel('Price in won').last().fill('1500')
    }
    const values = () =>
      page.locator('input').evaluateAll((all: HTMLInputElement[]) => all.map(({ value }) => value))
    const entered = await values()
    await button(page, 'Open the room').click()
    await button(page, 'Join').waitFor()

    await page.goBack()
    await expectTexts(page, '#total').toEqual(['₩33,000'])
    await expect.poll(values, { timeout: 30_000 }).toEqual(entered)
  })

  test('a double click or a second Enter removes one line of the order, and adds none', async () => {
    const page = await visit(`${system.apis[0].url}/rooms`)
    await button(page, 'Remove this item').first().dblclick()
    expect(await page.locator('#lines li').count()).toBe(3)
    await button(page, 'Remove this item').first().press('Enter')
    await page.keyboard.press('Enter')
    expect(await page.locator('#lines li').count()).toBe(2)
  })

  test('on a phone, the names of all who took an item are whole, and no button moves', async () => {
    const path = await openRoom('Dinner', [{ ...order[1], quantity: 8 }, order[0]])
    const page = await visit(system.apis[0].url + path, phone)
    await expectTexts(page, '#connection').toEqual(['Live'])
    const before = await button(page, 'Take one Stew').boundingBox()
    const names = ['김민준', '김민서', '김서연', '김수한무']
    for (const name of names) {
      const diner = dinersOn(system).newDiner(path.split('/')[2])
      await diner.call('joinRoom', { name })
      await atOnce(2, () => diner.call('pickItem', { item: 0 }))
    }
    await expectTexts(page, '.takers span').toEqual(names.map((name) => `${name} ×2`))

    // A Hangul syllable is 1 em wide. Without a Korean font, the browser draws a narrower box.
    const cut = await page.locator('.takers bdi').evaluateAll((all) => {
      for (const name of all) {
        const ruler = document.createElement('div')
        ruler.style.width = `${name.textContent.length}em`
        name.replaceChildren(ruler)
      }
      return all.map((name) => name.scrollWidth - name.clientWidth)
    })
    expect(cut).toEqual([0, 0, 0, 0])
    expect(await button(page, 'Take one Stew').boundingBox()).toEqual(before)
  })

  test('Leave asks before it drops picks, and a second Enter answers no', async () => {
    const page = await join(system.apis[0].url + (await openRoom()), 'Ada')
    await button(page, 'Take one Cider').click()
    await expectTotal(page, '₩2,000')
    await button(page, 'Leave').press('Enter')
    await page.getByRole('dialog').waitFor()
    await page.keyboard.press('Enter')
    await expectNoStew(page)
    await expectTotal(page, '₩2,000')

    await button(page, 'Leave').dblclick()
    await button(page.getByRole('dialog'), 'Leave').press('Enter')
    await expectTotal(page, '₩0')
  })

  test('on a phone, a long refusal covers nothing, moves nothing and can be closed', async () => {
    const items = Array.from({ length: 12 }, (_, n) => ({
      ...order[0],
      name: `${n}`.padEnd(40, 'W'),
    }))
    const page = await join(system.apis[0].url + (await openRoom('Feast', items)), 'Ada', phone)
    await button(page, 'Settle').scrollIntoViewIfNeeded()
    const before = await button(page, 'Settle').boundingBox()
    await button(page, 'Settle').tap()
    await page.getByText('Someone still has to take').waitFor()

    const bottomOf = (selector) =>
      page.locator(selector).evaluate((node) => node.getBoundingClientRect().bottom)
    expect(await bottomOf('#refusal')).toBeLessThanOrEqual(await bottomOf('.masthead'))
    expect(await button(page, 'Settle').boundingBox()).toEqual(before)
    await button(page, 'Close this message').tap()
    await expectTexts(page, '#refusal').toEqual([''])
  })

  test('a room that cannot be reached says so, and opens when it can be', async () => {
    const page = await visit(system.apis[0].url + (await openRoom()))
    await page.route('**/state', (route) => route.abort())
    await page.reload()
    await page.getByText('We can’t reach your table').waitFor()
    await page.unroute('**/state')
    await button(page, 'Join').waitFor()
    expect(await page.getByText('We can’t reach your table').isVisible()).toBe(false)
  })

  test('an order whose answer is lost says so plainly, and trying again opens the same room', async () => {
    const page = await visit(`${system.apis[0].url}/rooms`)
    const title = randomUUID()
    await page.getByLabel('Table').fill(title)
    await page.route('**/openRoom*', async (route) => {
      await route.fetch()
      await route.abort()
    })
    await button(page, 'Open the room').click()
    await expectTexts(page, '#refusal').toEqual([
      'We can’t get through right now. Check your connection, and try again.',
    ])
    await page.unrouteAll({ behavior: 'wait' })
    await button(page, 'Open the room').click()
    await button(page, 'Join').waitFor()
    expect(await system.sql`select from rooms where title = ${title}`).toHaveLength(1)
  })

  test('a link that was cut short or added to gets a page that says so', async () => {
    const page = await visit(`${system.apis[0].url}/rooms`)
    for (const path of ['abc/def', 'x'.repeat(3_000), 'abc', `${randomUUID()}).`]) {
      await page.goto(`${system.apis[0].url}/rooms/${path}`)
      await page.getByText('There is no such room').waitFor()
    }
  })
})
