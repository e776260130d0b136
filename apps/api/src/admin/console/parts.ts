// Small HTML components and formatters that the console's pages share.

import { createHash } from 'node:crypto'
import type { JobSummary, Reason } from '@inturn/core'
import { isDown, isUnanswered } from '@inturn/db'
import { type Content, type Html, html } from './html.ts'
import type { Links } from './links.ts'

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'plain'

export const reasonLabels: Record<Reason['code'], [label: string, tone: Tone]> = {
  idle: ['Idle', 'plain'],
  running: ['Running', 'good'],
  no_slot: ['Waiting for a slot', 'good'],
  locked: ['Locked directly', 'warn'],
  behind: ['Behind another key', 'warn'],
  backing_off: ['Backing off', 'warn'],
  limited: ['Waiting for a limit', 'warn'],
  paused: ['Paused', 'bad'],
  mutation_paused: ['Mutation is paused', 'bad'],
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

export function statusBadge(
  job: Pick<JobSummary, 'status' | 'dueAt'> & Partial<Pick<JobSummary, 'failureState'>>,
): Content {
  if (job.dueAt) return badge('delayed', 'plain')
  const dismissed = job.failureState === 'dismissed' && [' ', badge('dismissed', 'plain')]
  return [badge(job.status, statusTones[job.status]), dismissed]
}

export function callout(tone: Tone, heading: string, text: Content): Html {
  return html`<div class="callout ${tone}" role="status"><strong>${heading}</strong><p>${text}</p></div>`
}

/** Renders a page's title, with its buttons or tabs beside it and a line of text below it. */
export function pageHeading(title: Content, controls?: Content, note?: Content): Html {
  return html`<div class="heading">
    <div id="title"><h1>${title}</h1>${note && html`<p class="faint">${note}</p>`}</div>
    <div class="controls">${controls}</div>
  </div>`
}

/** Renders a region with a heading. The label must be unique on its page. */
export function section(label: string, body: Content, controls?: Content): Html {
  return html`<section id="${anchorOf(label)}" aria-label="${label}">
    <div class="heading"><h2>${label}</h2><div class="controls">${controls}</div></div>
    ${body}
  </section>`
}

/** Returns the id of the section with this label. */
export function anchorOf(label: string): string {
  return label.toLowerCase().replace(/\W+/g, '-')
}

/** Returns an element id for any text. A live update matches old and new elements by their ids. */
export function idOf(...names: string[]): string {
  return `id-${createHash('sha256').update(JSON.stringify(names)).digest('hex').slice(0, 16)}`
}

/** Renders labelled values as tiles, and leaves out those that are null, undefined or false. */
export function facts(values: Record<string, Content>): Html {
  const shown = Object.entries(values).filter(([, value]) => (value ?? false) !== false)
  return html`<dl class="facts">${shown.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`
}

export function emptyNote(text: Content): Html {
  return html`<p class="empty">${text}</p>`
}

/** Renders a part of a page, or a note if its read times out, so that the rest is still shown. */
export function unlessTooSlow(part: Promise<Content>): Promise<Content> {
  return part.catch((error: unknown) => {
    if (!isUnanswered(error) || isDown(error)) throw error
    return emptyNote('Loading this list took too long.')
  })
}

export function jsonBlock(value: unknown): Html {
  return textBlock(JSON.stringify(value, null, 2))
}

export function textBlock(text: string): Html {
  return html`<pre tabindex="0">${text}</pre>`
}

/** Renders links that set one parameter of the current page. Undefined stands for its absence. */
export function tabs(
  links: Links,
  parameter: string,
  choices: readonly (readonly [label: Content, value: string | undefined])[],
  anchor?: string,
): Html {
  const items = choices.map(([label, value]) => {
    const url = links.here({ [parameter]: value, cursor: undefined })
    const isCurrent = links.parameter(parameter) === value
    return html`<a href="${url}${anchor && `#${anchor}`}" ${isCurrent && html`aria-current="true"`}>${label}</a>`
  })
  return html`<div class="tabs" role="group" aria-label="Views">${items}</div>`
}

/** Renders links to the first and the next page of a list that is paged by `cursor`. */
export function paging(links: Links, next: string | null, anchor?: string): Content {
  const link = (cursor: string | undefined, label: string): Html =>
    html`<a class="button" href="${links.here({ cursor })}${anchor && `#${anchor}`}">${label}</a>`
  const first = links.parameter('cursor') !== undefined && link(undefined, 'First page')
  return (first || next) && html`<p class="paging">${first}${next && link(next, 'Next page')}</p>`
}

export function keyLink(key: string, links: Links): Html {
  return html`<a href="${links.key(key)}"><code>${key}</code></a>`
}

export function keyLinks(keys: readonly string[], links: Links): Content {
  return keys.map((key, index) => [index > 0 && ', ', keyLink(key, links)])
}

export function jobLink(id: string, links: Links, text: Content = html`<code>${id}</code>`): Html {
  return html`<a href="${links.job(id)}">${text}</a>`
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

/** Renders a time with its exact value below, for comparing with a log. */
export function exactlyWhen(time: string): Html {
  return html`${when(time)}<small>${time.slice(0, 10)} <span class="unbroken">${time.slice(11, 23)} UTC</span></small>`
}

export function when(time: string): Html {
  const ms = Date.parse(time) - Date.now()
  const text = ms > 0 ? `in ${duration(ms)}` : `${duration(-ms)} ago`
  return html`<time datetime="${time}" title="${time}">${text}</time>`
}
