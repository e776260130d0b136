import { html } from './html.ts'
import type { Links } from './links.ts'
import type { Page, View } from './page.ts'

/** The pages' Content-Security-Policy. They load only the console's own files. */
export const pagePolicy: string = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "connect-src 'self'",
  'img-src data:',
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join('; ')

const defaultRefreshMs = 2_000

const icon = `data:image/svg+xml,${encodeURIComponent(
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><rect width="24" height="24" rx="6" fill="#2f5fd8"/><g fill="#fff"><circle cx="6" cy="12" r="1.6" opacity=".55"/><circle cx="11" cy="12" r="2" opacity=".8"/><circle cx="17.2" cy="12" r="2.8"/></g></svg>',
)}`

export interface Frame {
  links: Links
  pages: readonly Page[]
  current: Page | undefined
  assetsVersion: string
  /** What the operator's last action did. */
  notice: string | undefined
}

export function renderPage(view: View, frame: Frame): string {
  const { title, body, refreshMs = defaultRefreshMs } = view
  const { links, pages, current, notice } = frame
  const assets = `${links.home}/assets/${frame.assetsVersion}`
  const marked = current?.parent ?? current?.name
  const entries = pages.map(
    ({ name, label }) =>
      label &&
      html`<a href="${links.page(name)}" ${name === marked && html`aria-current="page"`}>${label}</a>`,
  )
  const now = new Date().toISOString().slice(11, 19)
  return html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${title} · inturn</title>
  <link rel="icon" href="${icon}">
  <link rel="stylesheet" href="${assets}/console.css">
  <script type="module" src="${assets}/browser/main.js"></script>
</head>
<body class="${notice !== undefined && 'after-action'}">
  <a class="skip" href="#main">Skip to the content</a>
  <header>
    <a class="brand" href="${links.home}"><img src="${icon}" alt="" width="24" height="24">inturn</a>
    <nav aria-label="Pages">${entries}<a href="${links.board}">Bull Board</a></nav>
    <form role="search" action="${links.home}">
      <input type="search" name="search" required aria-label="Search" value="${links.parameter('search')}"
        placeholder="Key, job id or caller" autocapitalize="off" spellcheck="false">
      <button>Find</button>
    </form>
    <div class="live">
      ${links.isReadOnly && html`<span class="badge plain">Read-only</span>`}
      <span id="live-state">As of ${now} UTC</span>
      <button id="live-toggle" type="button" hidden>Stop updates</button>
    </div>
  </header>
  <main id="main" tabindex="-1" data-refresh-ms="${refreshMs}">${body}</main>
  <div class="notices">
    <div id="live-problem" class="notice bad" role="alert" hidden></div>
    ${notice !== undefined && html`<div id="notice" class="notice good" role="alert"><span>${notice}</span><button type="button" hidden>Close</button></div>`}
  </div>
</body>
</html>`.markup
}
