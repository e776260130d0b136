import { createHash } from 'node:crypto'
import { type Content, Html, html } from './html.ts'
import type { Links } from './links.ts'
import { style } from './style.ts'

export interface View {
  title: string
  body: Content
}

/** The page's Content-Security-Policy. The page runs no script and loads no other file. */
export const pagePolicy: string = [
  "default-src 'none'",
  `style-src 'sha256-${createHash('sha256').update(style).digest('base64')}'`,
  'img-src data:',
  "form-action 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
].join('; ')

export function renderPage({ title, body }: View, links: Links): string {
  return html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${title} · inturn</title>
  <link rel="icon" href="data:,">
  <style>${new Html(style)}</style>
</head>
<body>
  <header><div>
    <b>inturn</b>
    <a href="${links.home}">Keys</a>
    <a href="${links.board}">Bull Board</a>
    ${links.isReadOnly && html`<span class="badge plain">Read-only</span>`}
    <form role="search" action="${links.home}">
      <input type="search" name="search" required aria-label="Key or job id"
        placeholder="Key or job id" autocapitalize="off" spellcheck="false">
      <button>Find</button>
    </form>
  </div></header>
  <main>
    ${body}
    <p class="faint">As of ${new Date().toISOString().slice(11, 19)} UTC. Reload to refresh.</p>
  </main>
</body>
</html>`.markup
}
