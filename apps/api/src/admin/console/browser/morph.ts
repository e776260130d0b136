// Merges a newer copy of a page into the open one, without disturbing the operator.
//
// A button must not change between the moment that the operator aims at it and the click. The table
// or button that is aimed at is therefore left as it is, and kept at its place on the screen. Any
// other button that moves ignores clicks for a moment.

import { Idiomorph } from 'idiomorph'

/** Returns false if some or all of the page was left as it was. */
export function morph(main: HTMLElement, next: HTMLElement): boolean {
  const aimedAt = [...main.querySelectorAll(aimedSelector)]
  const held = new Set([...aimedAt, ...selectedIn(main)].map(blockOf))
  for (const block of held) {
    const counterpart = counterpartOf(block, next)
    if (!counterpart) return false
    // With an id, the block is matched with its copy, and not with a similar neighbour.
    block.id ||= `held-${block.getAttribute('data-action')}`
    counterpart.replaceWith(block.cloneNode(true))
  }

  const before = new Map([...main.querySelectorAll('.action')].map((it) => [it, placeOf(it)]))
  const anchor = aimedAt.find((element) => element.matches(':hover')) ?? aimedAt[0]
  const anchorTop = anchor?.getBoundingClientRect().top ?? 0

  main.dataset.refreshMs = next.dataset.refreshMs
  Idiomorph.morph(main, [...next.childNodes], {
    morphStyle: 'innerHTML',
    callbacks: {
      beforeNodeMorphed: (node) => !(node instanceof Element && (held.has(node) || isOwned(node))),
      beforeAttributeUpdated: (name, element) =>
        name !== 'open' && !(name === 'tabindex' && element === document.activeElement),
    },
  })

  keepInPlace(main, anchor, anchorTop)
  for (const [action, place] of before) {
    if (action.isConnected && placeOf(action) !== place) ignoreClicks(action)
  }
  return held.size === 0
}

const aimedSelector =
  '.action:is(:hover, :has(:focus-visible), [open]), td.actions:hover:has(.action)'

/** Returns the elements in which the operator has selected text. */
function selectedIn(main: HTMLElement): Element[] {
  const selection = getSelection()
  if (!selection || selection.isCollapsed) return []
  const common = selection.getRangeAt(0).commonAncestorContainer
  const element = common instanceof Element ? common : common.parentElement
  if (element?.contains(main)) return [main]
  return element && main.contains(element) ? [element] : []
}

function blockOf(element: Element): Element {
  return element.closest('.table') ?? element.closest('.action, [id]') ?? element
}

function counterpartOf(block: Element, next: HTMLElement): Element | null {
  const action = block.getAttribute('data-action')
  return next.querySelector(action ? `[data-action="${action}"]` : `#${CSS.escape(block.id)}`)
}

/** Whether the element's content comes from the operator or from the script, and not the server. */
function isOwned(element: Element): boolean {
  return element.matches('.plot, input:not([type="hidden"]), select, textarea')
}

/** Describes what a button does and where it is. */
function placeOf(action: Element): string {
  const { left, top } = action.getBoundingClientRect()
  return [action.getAttribute('data-action'), Math.round(left), Math.round(top)].join()
}

/** Scrolls, or adds space where the page cannot scroll, until the anchor is at `top` again. */
function keepInPlace(main: HTMLElement, anchor: Element | undefined, top: number): void {
  const { style } = main
  if (!anchor?.isConnected) {
    style.marginTop = style.marginBottom = ''
    return
  }
  const drift = (): number => anchor.getBoundingClientRect().top - top
  if (Math.abs(drift()) < 1) return
  style.marginTop = ''
  style.marginBottom = `${innerHeight}px`
  scrollBy(0, drift())
  if (drift() <= -1) style.marginTop = `${-drift()}px`
}

function ignoreClicks(action: Element): void {
  action.animate({ pointerEvents: ['none', 'none'] }, 600)
}
