import { ProblemError } from '@inturn/client'
import { isJobId } from '@inturn/core'
import type { Page } from './page.ts'

/**
 * Resolves a search. Text that looks like a job id is treated as a key only if no job has that id
 * and some job has that key.
 */
export const searchPage: Page = {
  name: 'search',
  async render({ operator, links, query }) {
    const text = query.search?.trim() ?? ''
    if (!isJobId(text)) return { redirect: links.key(text) }
    try {
      return { redirect: links.job((await operator.job(text)).id) }
    } catch (error) {
      const isUnknown = error instanceof ProblemError && error.code === 'unknown_job'
      if (!isUnknown || !(await operator.jobs({ key: text, limit: 1 })).jobs[0]) throw error
      return { redirect: links.key(text) }
    }
  },
}
