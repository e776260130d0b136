// Keeps a page up to date, by fetching it again and merging its main element into the open one.

import { isActing } from './actions.ts'
import { morph } from './morph.ts'

const stoppedKey = 'inturn-updates-stopped'
const timeoutMs = 15_000
/** The wait is at least this many times the last update's duration, so a slow page adds little load. */
const waitPerDuration = 3
const maxWaitMs = 30_000

export function startLiveUpdates(onUpdate: () => Promise<void>): void {
  const main = elementOf('main')
  const toggle = elementOf('live-toggle')
  const problem = elementOf('live-problem')
  if (!main.dataset.refreshMs) return

  let isStopped = sessionStorage.getItem(stoppedKey) !== null
  let isUpdating = false
  let updatedAt = new Date()
  let timer: number | undefined

  function schedule(waitMs: number): void {
    clearTimeout(timer)
    if (!isStopped && !document.hidden && !isUpdating) timer = setTimeout(update, waitMs)
  }

  async function update(): Promise<void> {
    isUpdating = true
    const startedAt = performance.now()
    try {
      const fetched = await fetchPage()
      if (isStopped || isActing()) return
      if (typeof fetched === 'string') return showProblem(fetched)
      const isWhole = morph(main, fetched.main)
      document.title = fetched.title
      updatedAt = new Date()
      problem.hidden = true
      showState(isWhole ? 'Live' : 'Held while in use', isWhole ? 'good' : 'warn')
      await onUpdate()
    } finally {
      isUpdating = false
      const restMs = Math.min(waitPerDuration * (performance.now() - startedAt), maxWaitMs)
      if (main.dataset.refreshMs) schedule(Math.max(Number(main.dataset.refreshMs), restMs))
      else showFinal()
    }
  }

  function showProblem(cause: string): void {
    const text = `${cause} This page is from ${updatedAt.toLocaleTimeString()}.`
    // A screen reader would announce the same text again.
    if (problem.textContent !== text) problem.textContent = text
    problem.hidden = false
    showState('Not updating', 'bad')
  }

  function showFinal(): void {
    isStopped = true
    toggle.hidden = true
    showState(`As of ${updatedAt.toLocaleTimeString()}`, 'plain')
  }

  function showToggle(): void {
    toggle.hidden = false
    toggle.textContent = isStopped ? 'Start updates' : 'Stop updates'
    if (isStopped) showState(`As of ${updatedAt.toLocaleTimeString()}`, 'plain')
    else showState('Live', 'good')
  }

  toggle.addEventListener('click', () => {
    isStopped = !isStopped
    if (isStopped) sessionStorage.setItem(stoppedKey, '')
    else sessionStorage.removeItem(stoppedKey)
    showToggle()
    schedule(0)
  })
  document.addEventListener('visibilitychange', () => schedule(0))
  showToggle()
  schedule(Number(main.dataset.refreshMs))
}

/** Returns the page as it is now, or a sentence that says why it cannot be had. */
async function fetchPage(): Promise<{ main: HTMLElement; title: string } | string> {
  try {
    // The URL is rebuilt, because fetch refuses one that was opened with a password in it.
    const response = await fetch(location.origin + location.pathname + location.search, {
      headers: { 'inturn-live-update': 'true' },
      signal: AbortSignal.timeout(timeoutMs),
    })
    if (response.status === 401) return 'The token is no longer accepted.'
    const page = new DOMParser().parseFromString(await response.text(), 'text/html')
    const main = page.querySelector<HTMLElement>('main[data-refresh-ms]')
    if (main && response.status < 500) return { main, title: page.title }
    // What the page showed last is more use than an error page, so it stays.
    const cause = main?.querySelector('.callout strong')?.textContent
    return cause ? `${cause}.` : `The API answers with status ${response.status}.`
  } catch {
    return 'The API is unreachable.'
  }
}

function showState(text: string, tone: string): void {
  Object.assign(elementOf('live-state'), { textContent: text, className: tone })
}

function elementOf(id: string): HTMLElement {
  return document.getElementById(id) as HTMLElement
}
