// Keeps an action from being sent twice, and keeps the operator's place on the page across it.

const placeKey = 'inturn-place'

interface Place {
  url: string
  scrollY: number
  /** The ids of the elements around the button, the nearest first. */
  ids: string[]
}

let isSending = false

/** Whether an action is on its way, so that this page is about to be replaced. */
export function isActing(): boolean {
  return isSending
}

export function enhanceActions(): void {
  document.addEventListener('submit', (event) => {
    const form = event.target as HTMLFormElement
    if (form.method !== 'post') return
    if (isSending) return event.preventDefault()
    isSending = true
    form.setAttribute('aria-busy', 'true')
    rememberPlace(form)
  })
  // The page stays if the operator stops its navigation, and may return from the browser's cache.
  addEventListener('pageshow', allowActions)
  const { navigation } = window as { navigation?: EventTarget }
  navigation?.addEventListener('navigateerror', allowActions)

  const notice = document.getElementById('notice')
  const close = notice?.querySelector('button')
  if (!notice || !close) return
  close.hidden = false
  close.addEventListener('click', () => notice.remove())
  restorePlace()
}

function allowActions(): void {
  isSending = false
  document.querySelector('form[aria-busy]')?.removeAttribute('aria-busy')
}

function rememberPlace(form: HTMLElement): void {
  const ids: string[] = []
  for (let around = form.parentElement; around; around = around.parentElement) {
    if (around.id) ids.push(around.id)
  }
  const place: Place = { url: location.pathname + location.search, scrollY, ids }
  sessionStorage.setItem(placeKey, JSON.stringify(place))
}

function restorePlace(): void {
  const place: Place | null = JSON.parse(sessionStorage.getItem(placeKey) ?? 'null')
  sessionStorage.removeItem(placeKey)
  if (place?.url !== location.pathname + location.search) return
  scrollTo(0, place.scrollY)
  // The focus goes to the row and not to its button, where a second Enter would act again.
  const around = place.ids.map((id) => document.getElementById(id)).find(Boolean)
  around?.setAttribute('tabindex', '-1')
  around?.focus({ preventScroll: true })
}
