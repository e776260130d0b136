import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'

const drawnPorts = new Set<number>()

/**
 * A port that stays free while nothing listens on it. It is below those that the system hands out,
 * and each of the files that run at once draws from a range of its own.
 */
export async function freePort(): Promise<number> {
  const first = 10_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 10) * 2_000
  for (;;) {
    const port = first + randomInt(2_000)
    if (drawnPorts.has(port)) continue
    drawnPorts.add(port)
    const server = createServer().listen(port, '127.0.0.1')
    try {
      await once(server, 'listening')
      await once(server.close(), 'close')
      return port
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error
    }
  }
}
