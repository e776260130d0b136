// Finds what an operator typed or pasted, without being told what kind of text it is.

import { ProblemError } from '@inturn/client'
import { listMutations, type Pool } from '@inturn/db'
import { checkSearch, defaultPageSize, isIdPrefix, type JobQuery } from './queries.ts'
import type { JobSummary } from './views.ts'

interface JobPage {
  jobs: JobSummary[]
  next: string | null
}

interface Jobs {
  pool: Pool
  jobs(query: JobQuery): Promise<JobPage>
}

/** The filters of a list of jobs that a search tries, the most exact first. */
export const searchedFilters = ['id', 'key', 'idempotencyKey', 'caller', 'keyPrefix'] as const

export interface SearchMatch {
  filter: (typeof searchedFilters)[number]
  /** The text as it was matched, which may lack spaces or capitals. */
  value: string
  /** The newest jobs that match. It is empty if the search reached a bound before it found any. */
  jobs: JobSummary[]
  /** True if a list with this filter may have more jobs. */
  more: boolean
}

const jobsPerMatch = 5
/** A shorter text starts too many ids by chance. */
const minIdLength = 4
/** A page is given up on after this long, and shown as far as it has got. */
const maxFillMs = 300

function mayMatch({ jobs, more }: SearchMatch): boolean {
  return jobs.length > 0 || more
}

export class JobSearcher {
  readonly #jobs: Jobs

  constructor(jobs: Jobs) {
    this.#jobs = jobs
  }

  /** Tries the text as it is, then without surrounding spaces, and then in lower case. */
  async find(query: { q: string }): Promise<{ matches: SearchMatch[] }> {
    const { q } = checkSearch(query)
    let undecided: SearchMatch[] = []
    for (const value of new Set([q, q.trim(), q.trim().toLowerCase()])) {
      const tried = await Promise.all(searchedFilters.map((filter) => this.#match(filter, value)))
      const matches = tried.filter(mayMatch)
      if (matches.some(({ jobs }) => jobs.length > 0)) return { matches }
      if (value === q.trim()) undecided = matches
    }
    // Nothing else matches, so the searches that stopped at a bound are worth more time.
    const retried = await Promise.all(
      undecided.map(({ filter, value }) => this.#match(filter, value, maxFillMs)),
    )
    return { matches: retried.filter(mayMatch) }
  }

  /** Lists jobs as `Operator.jobs` does, but goes on for a moment if the page is short. */
  async page(query: JobQuery, fillMs: number = maxFillMs): Promise<JobPage> {
    const deadline = performance.now() + fillMs
    const wanted = Number(query.limit ?? defaultPageSize)
    let { jobs, next } = await this.#jobs.jobs(query)
    while (next !== null && jobs.length < wanted && performance.now() < deadline) {
      const page = await this.#jobs.jobs({ ...query, cursor: next, limit: wanted - jobs.length })
      jobs = [...jobs, ...page.jobs]
      next = page.next
    }
    return { jobs, next }
  }

  /** Lists the mutations that have a job, including those that the app no longer defines. */
  mutations(): Promise<string[]> {
    return listMutations(this.#jobs.pool)
  }

  async #match(filter: SearchMatch['filter'], value: string, fillMs = 0): Promise<SearchMatch> {
    const none = { filter, value, jobs: [], more: false }
    const isId = value.length >= minIdLength && isIdPrefix(value.toLowerCase())
    if (value === '' || (filter === 'id' && !isId)) return none
    try {
      const { jobs, next } = await this.page({ [filter]: value, limit: jobsPerMatch }, fillMs)
      return { filter, value, jobs, more: next !== null }
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error
      // The text is too long to be a key, or it starts too many ids to list them.
      return { ...none, more: filter === 'id' }
    }
  }
}
