import { isJobId, type SearchMatch } from '@inturn/core'
import { type Content, type Html, html } from './html.ts'
import { jobTable } from './job-table.ts'
import type { Links } from './links.ts'
import type { Page } from './page.ts'
import { callout, pageHeading, section } from './parts.ts'

const headings: Record<SearchMatch['filter'], string> = {
  id: 'Ids that start with it',
  key: 'Jobs with this key',
  idempotencyKey: 'Jobs with this idempotency key',
  caller: 'Jobs of this caller',
  keyPrefix: 'Keys that start with it',
}

/** Shows what the search box found, or leads straight to the one job or key that was meant. */
export const searchPage: Page = {
  name: 'search',
  async render({ operator, links, query }) {
    const text = query.search?.trim()
    if (!query.search || !text) return { redirect: links.page('jobs') }
    const { matches } = await operator.search.find({ q: query.search })
    const redirect = onlyMeaning(matches, links)
    if (redirect) return { redirect }

    const isFound = matches.some(({ jobs }) => jobs.length > 0)
    if (!isFound && (await operator.search.mutations()).includes(text)) {
      return { redirect: links.page('jobs', { mutation: text }) }
    }
    const body = html`
      ${pageHeading(html`Search for <code>${text}</code>`)}
      ${matches.length === 0 && callout('plain', 'Nothing was found', 'No job has this id, key or caller, and no id or key starts with it. Jobs that have been pruned cannot be found.')}
      ${matches.length > 0 && !isFound && callout('plain', 'Nothing was found so far', 'The search stopped before it had examined every job.')}
      ${matches.map((match) => matchSection(match, links))}
      ${!isFound && otherWays(text, links)}`
    return { title: `Search for ${text}`, body, refreshMs: false }
  },
}

function onlyMeaning(matches: SearchMatch[], links: Links): string | undefined {
  const [best, ...others] = matches.filter(({ jobs }) => jobs.length > 0)
  if (!best) return undefined
  const { filter, value, jobs, more } = best
  const key = [best, ...others].find((match) => match.filter === 'key')
  const [job] = jobs
  if (job && filter === 'id' && isJobId(value)) return links.job(job.id)
  if (key) return links.key(key.value)
  const namesOneJob = ['id', 'idempotencyKey'].includes(filter) && jobs.length === 1 && !more
  return job && namesOneJob && others.length === 0 ? links.job(job.id) : undefined
}

function matchSection({ filter, value, jobs, more }: SearchMatch, links: Links): Html {
  const label = headings[filter]
  if (filter === 'id' && jobs.length === 0) {
    return section(label, callout('info', 'Too many ids start with this', 'Give more of the id.'))
  }
  const text = jobs.length > 0 && !more ? 'Filter these' : 'Search further'
  const list = html`<a class="button" href="${links.page('jobs', { [filter]: value })}">${text}</a>`
  const empty = 'None is among the newest jobs, and older ones have not been searched yet.'
  return section(label, jobTable(links, { label, jobs, empty }), list)
}

function otherWays(text: string, links: Links): Content {
  return html`
    <p>An idempotency key belongs to its caller. If this is one, <a href="${links.page('jobs', { idempotencyKey: text })}">give its caller too</a>.</p>
    <p>If it is the id of a schedule, <a href="${links.page('schedules', { prefix: text })}">look among the schedules</a>.</p>
    <p>If it is a key that has no jobs yet, <a href="${links.key(text)}">open its page</a>.</p>`
}
