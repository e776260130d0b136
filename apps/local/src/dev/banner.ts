import { printable } from '@inturn/common'
import type { Store } from '@inturn/servers'
import { describeWorkers, type Processes } from './supervisor.ts'

export interface PrivateStores {
  postgres?: Store
  redis?: Store
}

interface RunningSystem {
  /** The API comes first, followed by the workers. */
  processes: Processes
  stores: PrivateStores
  adminToken: string
  hint: string | undefined
  /** Whether the app's routes serve a page at `/`. */
  hasPage: boolean
  hasDocs: boolean
}

/** Returns the text that `inturn dev` prints once everything is running. */
export function banner({
  processes,
  stores,
  adminToken,
  hint,
  hasPage,
  hasDocs,
}: RunningSystem): string {
  const [api, ...workers] = processes
  const url = api?.url ?? ''
  const describe = (store: Store | undefined) =>
    store ? `127.0.0.1:${store.port}, private; its URL is in .inturn/env` : 'your own'
  const rows = Object.entries({
    API: url,
    ...(hasDocs && { Docs: `${url}/docs` }),
    Console: `${url}/admin (any user name, the admin token as password)`,
    'Bull Board': `${url}/admin/queues`,
    'Admin token': adminToken,
    Workers: describeWorkers(workers),
    Postgres: describe(stores.postgres),
    Redis: describe(stores.redis),
  })
  return [
    '',
    ...rows.map(([label, value]) => `  ${label.padEnd(13)}${value}`),
    ...(hint ? ['', 'Try:', `  ${hint.replaceAll('{url}', url)}`] : []),
    ...(hasPage ? ['', `Open ${url}/ in a browser.`] : []),
    '',
    'inturn is running. Ctrl-C stops it.',
  ]
    .map(printable)
    .join('\n')
}
