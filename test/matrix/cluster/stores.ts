import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Store } from '@inturn/servers'
import { startPostgres, startRedis } from '@inturn/servers'
import { freeClusterPort } from '@inturn/test-support/free-port'
import type { StartStores } from '@inturn/test-support/global-setup'
import { Redis } from 'ioredis'

const nodeCount = 3
const slotCount = 16_384
const formTimeoutMs = 60_000

export const startClusterStores: StartStores = async (folder, keep) => {
  const nodes: Store[] = []
  for (let index = 0; index < nodeCount; index++) {
    const directory = join(folder, `redis-${index}`)
    const port = await freeClusterPort()
    nodes.push(keep(await startRedis({ directory, port, args: ['--cluster-enabled', 'yes'] })))
  }
  await formCluster(nodes)
  const postgres = keep(await startPostgres({ directory: join(folder, 'postgres') }))
  // Clients are told of one node, and must find the others.
  return { postgresUrl: postgres.url, redisUrl: nodes[0].url, isRedisCluster: true }
}

async function formCluster(nodes: Store[]): Promise<void> {
  const clients = nodes.map((node) => new Redis(node.url))
  const slots = Array.from({ length: slotCount }, (_, slot) => slot)
  try {
    for (const [index, client] of clients.entries()) {
      const share = slots.filter((slot) => Math.floor((slot * nodeCount) / slotCount) === index)
      await client.cluster('ADDSLOTS', share)
      if (index > 0) await client.cluster('MEET', '127.0.0.1', nodes[0].port)
    }
    // The nodes agree by gossip, and announce it to no client.
    const deadline = Date.now() + formTimeoutMs
    for (const client of clients) {
      while (!(await client.cluster('INFO')).includes('cluster_state:ok')) {
        if (Date.now() > deadline) throw new Error('The Redis nodes did not form a Cluster.')
        await sleep(100)
      }
    }
  } finally {
    for (const client of clients) client.disconnect()
  }
}
