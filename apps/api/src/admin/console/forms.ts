// The console's forms. Every action goes through `actionButton`, which is where the read-only token
// loses its buttons and where the guards against double clicks attach.

import { type Content, type Html, html } from './html.ts'
import type { Links, Query } from './links.ts'
import { idOf } from './parts.ts'

export interface ActionButton {
  /** The action's name in some page's `actions`. */
  action: string
  query: Query
  label: string
  tone?: 'primary' | 'danger'
  /** For what cannot be undone: the label of a second button, which the first one reveals. */
  confirm?: string
  /** Further inputs, whose values the action finds in its `query`. */
  fields?: Content
}

export function actionButton(links: Links, button: ActionButton): Content {
  if (links.isReadOnly) return false
  const { action, query, label, tone, confirm, fields } = button
  const url = links.action(action, query)
  const form = html`<form method="post" action="${url}">${hiddenFields(links.actionFields)}${fields}<button class="${tone ?? (confirm && 'danger')}">${confirm ?? label}</button></form>`
  return confirm
    ? html`<details class="action" data-action="${idOf(url)}"><summary class="button">${label}…</summary>${form}</details>`
    : html`<div class="action" data-action="${idOf(url)}">${form}</div>`
}

/** Renders a form that loads a page with the values of its fields, and with the `kept` parameters. */
export function filterForm(links: Links, page: string, fields: Content, kept: Query = {}): Html {
  return html`<form class="filters" action="${links.page(page)}">${hiddenFields(kept)}${fields}<button>Filter</button></form>`
}

/** Renders a text field that starts with the current page's parameter of that name. */
export function textField(links: Links, name: string, label: string): Html {
  return html`<label>${label}<input name="${name}" value="${links.parameter(name)}" autocapitalize="off" autocomplete="off" spellcheck="false"></label>`
}

/** Renders a choice among values, or "Any". */
export function selectField(
  links: Links,
  name: string,
  label: string,
  values: readonly string[],
  labels: Record<string, string> = {},
): Html {
  const current = links.parameter(name)
  const options = [...new Set([...values, current ?? []].flat())].map(
    (value) =>
      html`<option value="${value}" ${value === current && 'selected'}>${Object.hasOwn(labels, value) ? labels[value] : value}</option>`,
  )
  return html`<label>${label}<select name="${name}" aria-label="${label}"><option value="">Any</option>${options}</select></label>`
}

function hiddenFields(fields: Query): Content {
  return Object.entries(fields).map(
    ([name, value]) => value && html`<input type="hidden" name="${name}" value="${value}">`,
  )
}
