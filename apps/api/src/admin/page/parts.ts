// Small HTML components and formatters that the views of the keys page share.

import type { JobSummary, Reason } from '@inturn/core'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'

export type Tone = 'good' | 'warn' | 'bad' | 'plain'

export const reasonLabels: Record<Reason['code'], [label: string, tone: Tone]> = {
  idle: ['Idle', 'plain'],
  running: ['Running', 'good'],
  no_slot: ['Waiting for a slot', 'good'],
  locked: ['Locked directly', 'warn'],
  behind: ['Behind another key', 'warn'],
  backing_off: ['Backing off', 'warn'],
  limited: ['Waiting for a limit', 'warn'],
  paused: ['Paused', 'bad'],
  unknown_mutation: ['No worker knows it', 'bad'],
  unknown_version: ['No worker knows it', 'bad'],
  no_workers: ['No workers', 'bad'],
  redis_down: ['Redis is down', 'bad'],
}

const statusTones: Record<JobSummary['status'], Tone> = {
  pending: 'warn',
  committed: 'good',
  rejected: 'plain',
  failed: 'bad',
  cancelled: 'plain',
  expired: 'plain',
}

export function badge(label: string, tone: Tone): Html {
  return html`<span class="badge ${tone}">${label}</span>`
}

export function statusBadge({ status, dueAt }: JobSummary): Html {
  return dueAt ? badge('delayed', 'plain') : badge(status, statusTones[status])
}

export function callout(tone: Tone, heading: string, text: Content): Html {
  return html`<section class="card ${tone}" role="status"><strong>${heading}</strong><p>${text}</p></section>`
}

/** Renders labelled values, and leaves out those that are null or false. */
export function facts(values: Record<string, Content>): Html {
  const shown = Object.entries(values).filter(([, value]) => value !== null && value !== false)
  return html`<dl class="facts">${shown.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`
}

export function table(kind: string, headings: string[], rows: Html[], ifEmpty: string): Html {
  if (rows.length === 0) return html`<p class="card faint">${ifEmpty}</p>`
  return html`<table class="${kind}">
    <thead><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr></thead>
    <tbody>${rows}</tbody>
  </table>`
}

export function keyLink(key: string, links: Links): Html {
  return html`<a href="${links.page({ key })}"><code>${key}</code></a>`
}

export function keyLinks(keys: readonly string[], links: Links): Content {
  return keys.map((key, index) => [index > 0 && ', ', keyLink(key, links)])
}

export function jobLink(id: string, links: Links, text: Content = html`<code>${id}</code>`): Html {
  return html`<a href="${links.page({ job: id })}">${text}</a>`
}

export function amount(count: number): string {
  return count.toLocaleString('en')
}

const units = [
  [86_400, 'd'],
  [3_600, 'h'],
  [60, 'min'],
] as const

export function duration(ms: number): string {
  const seconds = Math.round(ms / 1_000)
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, 's']
  return `${Math.floor(seconds / size)} ${unit}`
}

export function when(time: string): Html {
  const ms = Date.parse(time) - Date.now()
  const text = ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`
  return html`<time datetime="${time}" title="${time}">${text}</time>`
}
