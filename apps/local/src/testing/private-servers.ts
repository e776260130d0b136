import { randomBytes } from 'node:crypto'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Store } from '@inturn/servers'
import { afterThisProcess, startPostgres, startRedis } from '@inturn/servers'

// Postgres is given ten seconds to stop first, so that it frees its shared memory. An initdb that
// is still writing can make the first removal fail.
const removeFolder = `
  waited=0
  while [ -e "$1/data/postmaster.pid" ] && [ $((waited += 1)) -le 100 ]; do sleep 0.1; done
  rm -rf "$1" || { sleep 2; rm -rf "$1"; }`

/** The URL of this process's own Postgres. */
export const privatePostgres: () => Promise<string> = untilExit((directory, password) =>
  startPostgres({
    directory,
    password,
    settings: { fsync: false, full_page_writes: false, max_connections: 1_000 },
  }),
)

/** The URL of this process's own Redis. */
export const privateRedis: () => Promise<string> = untilExit((directory, password) =>
  startRedis({ directory, password }),
)

/** The server starts when it is first wanted. It and its files go when the process does. */
function untilExit(
  start: (directory: string, password: string) => Promise<Store>,
): () => Promise<string> {
  let running: Promise<string> | undefined
  const forget = (): void => {
    running = undefined
  }
  async function launch(): Promise<string> {
    const directory = await mkdtemp(join(tmpdir(), 'inturn-testing-'))
    afterThisProcess(removeFolder, directory)
    const store = await start(directory, randomBytes(16).toString('hex'))
    store.unref()
    void store.exited.then(forget)
    return store.url
  }
  return () => {
    if (!running) {
      running = launch()
      running.catch(forget)
    }
    return running
  }
}
