import type { Browser, BrowserContextOptions, Page, Request } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { launchChromium } from './chromium.ts'

const installWithinMs = 600_000

export type Visit = (url: string, options?: BrowserContextOptions) => Promise<Page>

/**
 * One Chromium for a file. Each visit has cookies, storage and connections of its own, as another
 * browser would. A page that throws, breaks its content policy or asks another host fails the test.
 */
export function shareBrowser(): Visit {
  let browser: Browser
  beforeAll(async () => {
    browser = await launchChromium()
  }, installWithinMs)
  afterAll(() => browser?.close())

  return async (url, options) => {
    const context = await browser.newContext(options)
    const faults: string[] = []
    onTestFinished(async () => {
      await context.close()
      expect(faults).toEqual([])
    })
    context.on('weberror', (thrown) => faults.push(thrown.error().message))
    context.on('console', (line) => {
      if (line.text().includes('Content Security Policy')) faults.push(line.text())
    })
    const checkHost = (request: Request) => {
      const { protocol, host } = new URL(request.url())
      const wasSent = protocol.startsWith('http') && request.failure()?.errorText !== 'csp'
      if (wasSent && host !== new URL(url).host) faults.push(request.url())
    }
    context.on('requestfinished', checkHost).on('requestfailed', checkHost)
    const page = await context.newPage()
    await page.goto(url)
    return page
  }
}

/** Asserts on the texts of all matches, once they are right or the time is up. */
export function expectTexts(page: Page, selector: string) {
  return expect.poll(() => page.locator(selector).allTextContents(), { timeout: 30_000 })
}

export function scrollsSideways(page: Page): Promise<boolean> {
  return page.evaluate(() => document.documentElement.scrollWidth > document.body.offsetWidth)
}

export const phone: BrowserContextOptions = {
  viewport: { width: 320, height: 640 },
  isMobile: true,
  hasTouch: true,
}
