import { actionsPage } from './actions-page.ts'
import { bulkPage } from './bulk-page.ts'
import { failuresPage } from './failures-page.ts'
import { jobPage } from './job-page.ts'
import { jobsPage } from './jobs-page.ts'
import { keyPage } from './key-page.ts'
import { keysPage } from './keys-page.ts'
import { mutationsPage } from './mutations-page.ts'
import { overviewPage } from './overview-page.ts'
import type { Page } from './page.ts'
import { schedulePage, schedulesPage } from './schedules-page.ts'
import { searchPage } from './search-page.ts'
import { workersPage } from './workers-page.ts'

/** Every page of the console, in the order of the navigation. `/admin` shows the first. */
export const pages: readonly [Page, ...Page[]] = [
  overviewPage,

  keysPage,
  keyPage,

  jobsPage,
  jobPage,
  failuresPage,

  mutationsPage,
  workersPage,

  schedulesPage,
  schedulePage,

  actionsPage,
  bulkPage,

  searchPage,
]
