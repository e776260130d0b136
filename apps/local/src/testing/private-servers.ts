import { randomBytes } from 'node:crypto'
import { mkdtemp } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import type { Store } from '@inturn/servers'
import { runAfterExit, startPostgres, startRedis } from '@inturn/servers'

// This script gives Postgres ten seconds to stop, so that it frees its shared memory. It tries the
// removal twice, because an initdb that is still writing can make the first attempt fail.
const removeFolder = `
  waited=0
  while [ -e "$1/data/postmaster.pid" ] && [ $((waited += 1)) -le 100 ]; do sleep 0.1; done
  rm -rf "$1" || { sleep 2; rm -rf "$1"; }`

/** Returns the URL of this process's private Postgres, and starts it on first use. */
export const privatePostgres: () => Promise<string> = lazyServer((directory, password) =>
  startPostgres({
    directory,
    password,
    settings: { fsync: false, full_page_writes: false, max_connections: 1_000 },
  }),
)

/** Returns the URL of this process's private Redis, and starts it on first use. */
export const privateRedis: () => Promise<string> = lazyServer((directory, password) =>
  startRedis({ directory, password }),
)

/** Starts a server on first use. The server and its files are removed when this process exits. */
function lazyServer(
  start: (directory: string, password: string) => Promise<Store>,
): () => Promise<string> {
  let running: Promise<string> | undefined
  const forget = (): void => {
    running = undefined
  }
  async function launch(): Promise<string> {
    const directory = await mkdtemp(join(tmpdir(), 'inturn-testing-'))
    runAfterExit(removeFolder, directory)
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
