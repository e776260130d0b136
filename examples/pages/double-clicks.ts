/// <reference lib="dom" />

// Some phones do not count taps, so a double tap is also recognised by its time and place.
const doubleTapMs = 500
const doubleTapPx = 16

/**
 * Makes a double click, or a held Enter, press one control once. Without this, the second click lands
 * on whatever the first has moved under the pointer.
 */
export function ignoreDoubleClicks(): void {
  let last: { control: Element; event: MouseEvent } | undefined

  function onClick(event: MouseEvent): void {
    const control = (event.target as Element).closest('button, a')
    // A click that was made with the keyboard has a count of 0.
    if (!control || event.detail === 0) return
    const isStray = last && last.control !== control && isDoubleTap(last.event, event)
    if (event.detail > 1 || isStray) {
      event.preventDefault()
      event.stopPropagation()
    } else {
      last = { control, event }
    }
  }

  document.addEventListener('click', onClick, { capture: true })
  document.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && event.repeat) event.preventDefault()
  })
}

function isDoubleTap(first: MouseEvent, second: MouseEvent): boolean {
  const distance = Math.hypot(second.clientX - first.clientX, second.clientY - first.clientY)
  return second.timeStamp - first.timeStamp < doubleTapMs && distance < doubleTapPx
}
