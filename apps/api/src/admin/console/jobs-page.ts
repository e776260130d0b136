import { type JobFilter, jobFilterNames, ProblemError } from '@inturn/core'
import { storedStatuses } from '@inturn/db'
import { bulkButton } from './bulk-page.ts'
import { filterForm, selectField, textField } from './forms.ts'
import { type Content, html } from './html.ts'
import { jobTable } from './job-table.ts'
import type { Links, Query } from './links.ts'
import type { Page } from './page.ts'
import { callout, pageHeading, paging } from './parts.ts'

const jobsPerPage = 25

export const jobsPage: Page = {
  name: 'jobs',
  label: 'Jobs',
  async render({ operator, links, query }) {
    const given = jobFilterNames.flatMap((name) =>
      query[name] ? [[name, query[name]] as const] : [],
    )
    const filter: JobFilter = Object.fromEntries(given)
    const { cursor } = query
    const [found, mutations] = await Promise.all([
      operator.search.page({ ...filter, cursor, limit: jobsPerPage }).catch(keepRefusal),
      operator.search.mutations(),
    ])
    const { jobs, next } = found instanceof ProblemError ? { jobs: [], next: null } : found
    // Keys and callers may have spaces around them, but those are far more likely to be pasted.
    if (jobs.length === 0 && !cursor && given.some(([, value]) => value !== value.trim())) {
      const trimmed = given.map(([name, value]) => [name, value.trim() || undefined])
      return { redirect: links.page('jobs', Object.fromEntries(trimmed)) }
    }

    const clear =
      given.length > 0 && html`<a class="button" href="${links.page('jobs')}">Clear filters</a>`
    // The form stays, so that the operator can correct one field without typing the others again.
    if (found instanceof ProblemError) {
      const refusal = callout('bad', 'These filters cannot be used', found.message)
      const body = [pageHeading('Jobs', clear), filters(links, query, mutations), refusal]
      return { title: 'Jobs', body, status: found.status, refreshMs: false }
    }
    const stoppedEarly =
      next !== null &&
      jobs.length < jobsPerPage &&
      callout(
        'info',
        'Older jobs have not been searched yet',
        'A page stops searching after a moment. Go on to the next page, or choose a status or a mutation.',
      )
    const empty = next === null ? nothingFound(query, given.length > 0) : 'No job matches so far.'
    const body = html`
      ${pageHeading('Jobs', [bulkButton(filter, links), clear], failureNote(query, links))}
      ${filters(links, query, mutations)}
      ${stoppedEarly}
      ${jobTable(links, { label: 'Jobs', jobs, empty })}
      ${paging(links, next)}`
    // A search may read many jobs, so it is repeated less often than a plain list.
    const isPlain = given.every(([name]) => name === 'status' || name === 'mutation')
    return { title: 'Jobs', body, ...(!isPlain && { refreshMs: 10_000 }) }
  },
}

function keepRefusal(error: unknown): ProblemError {
  if (error instanceof ProblemError && error.status === 400) return error
  throw error
}

function filters(links: Links, { errorGroup, failureState }: Query, mutations: string[]): Content {
  const fields = [
    selectField(links, 'status', 'Status', storedStatuses),
    selectField(links, 'mutation', 'Mutation', mutations),
    textField(links, 'id', 'Id starts with'),
    textField(links, 'key', 'Key'),
    textField(links, 'keyPrefix', 'Key starts with'),
    textField(links, 'caller', 'Caller'),
    textField(links, 'idempotencyKey', 'Idempotency key'),
  ]
  return filterForm(links, 'jobs', fields, { errorGroup, failureState })
}

/** Names the filters that have no field. */
function failureNote({ errorGroup, failureState }: Query, links: Links): Content {
  const group =
    errorGroup && html` of <a href="${links.page('failures', { errorGroup })}">one group</a>`
  return (errorGroup || failureState) && html`Only ${failureState} failures${group}.`
}

function nothingFound({ cursor, idempotencyKey, caller }: Query, isFiltered: boolean): string {
  if (cursor) return 'No older job matches.'
  if (!isFiltered) return 'No job is stored.'
  return idempotencyKey && !caller
    ? 'No job matches. An idempotency key belongs to its caller, so give the caller too.'
    : 'No job matches. Jobs that have been pruned cannot be found.'
}
