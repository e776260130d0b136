// What the console's browser tests share.

import { adminToken } from '@inturn/api/admin/admin.fixture'
import type { BrowserContextOptions, Page } from 'playwright-core'
import { shareBrowser } from './visitors.ts'

export const soon = { timeout: 15_000 }

/** Call this once in a file. It returns a function that opens a path below `/admin`. */
export function shareConsole() {
  const visit = shareBrowser()
  return (
    { url }: { url: string },
    path = '',
    { token = adminToken, ...options }: BrowserContextOptions & { token?: string } = {},
  ) =>
    visit(`${url}/admin${path}`, {
      httpCredentials: { username: 'any', password: token },
      ...options,
    })
}

/** Clicks a button, and moves the pointer away, since a table is not updated under the pointer. */
export async function press(within: Pick<Page, 'getByRole'>, name: string) {
  const button = within.getByRole('button', { name, exact: true }).first()
  await button.click()
  await button.page().mouse.move(0, 0)
}

export async function search(page: Page, text: string) {
  await page.getByRole('searchbox').fill(text)
  await Promise.all([page.waitForEvent('load'), press(page, 'Find')])
}

/** Waits until the page says what an action did. */
export function noticed(page: Page, text: string | RegExp) {
  return page.locator('#notice').getByText(text).waitFor()
}
