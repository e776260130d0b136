import { rename } from 'node:fs/promises'
import { join } from 'node:path'
import type { Store } from '@inturn/servers'
import { freePort } from '@inturn/test-support/free-port'

/** A store that comes back on the same port and directory. */
export interface Restartable<Options> {
  current: Store
  startAgain(options?: Options): Promise<void>
}

export async function startRestartable<Options>(
  start: (port: number, options?: Options) => Promise<Store>,
  cleanups: Cleanups,
): Promise<Restartable<Options>> {
  let lives = 1
  const store: Restartable<Options> = {
    current: await start(await freePort()),
    async startAgain(options) {
      const { directory, port } = store.current
      // A start overwrites the log, which a failed run must keep.
      await rename(join(directory, 'server.log'), join(directory, `server-${lives++}.log`))
      store.current = await start(port, options)
    },
  }
  cleanups.push(() => store.current.stop())
  return store
}

/** Run last to first when the rig stops, even if it was only half started. */
export type Cleanups = (() => unknown)[]
