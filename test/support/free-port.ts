import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:net'

const portsPerRange = 1_000
const busPortOffset = 10_000
const drawnPorts = new Set<number>()

/**
 * A port that stays free while nothing listens on it. It is below those that the system hands out,
 * and each of the files that run at once draws from a range of its own.
 */
export async function freePort(): Promise<number> {
  const first = 10_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 10) * portsPerRange
  for (;;) {
    const port = first + randomInt(portsPerRange)
    if (drawnPorts.has(port)) continue
    drawnPorts.add(port)
    if (await isFree(port)) return port
  }
}

/** A node of a Redis Cluster also listens on a bus port, which cannot be chosen before Redis 7. */
export async function freeClusterPort(): Promise<number> {
  for (;;) {
    const port = await freePort()
    if (await isFree(port + busPortOffset)) return port
  }
}

async function isFree(port: number): Promise<boolean> {
  const server = createServer().listen(port, '127.0.0.1')
  try {
    await once(server, 'listening')
    await once(server.close(), 'close')
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error
    return false
  }
}
