/*
 * This file makes ioredis clients from a URL or from the user's function. It sets them up to notice a
 * dead connection or a failover soon, and to reconnect quickly afterwards.
 */
import { checkStoreUrl } from '@inturn/common'
import { type Cluster, Redis, type RedisOptions } from 'ioredis'

/** A URL, or a function that makes a new ioredis client each time it is called. */
export type RedisSource = string | (() => Redis | Cluster)

const maxReconnectDelayMs = 500
const socketTimeoutMs = 3_000
const checkSocketEveryMs = 250

const blockingOptions = {
  maxRetriesPerRequest: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  enableOfflineQueue: true,
} satisfies RedisOptions

const clientsInUse = new WeakSet<Redis | Cluster>()

/** Makes a new client. With `forBlocking` it has no timeouts, as a BullMQ Worker requires. */
export function createRedis(
  source: RedisSource,
  { forBlocking = false }: { forBlocking?: boolean } = {},
): Redis | Cluster {
  if (typeof source === 'string') return fromUrl(source.trim(), forBlocking)
  if (typeof source === 'function') return fromFunction(source, forBlocking)
  throw new TypeError(
    '`redis` must be a URL such as redis://127.0.0.1:6379, or a function that makes an ioredis client.',
  )
}

/** Ends the connection at once. By itself, ioredis would give a silent server two more seconds. */
export function disconnectRedis(client: Redis | Cluster): void {
  if (client.status === 'end') return
  const nodes = isCluster(client) ? client.nodes() : [client]
  client.disconnect()
  for (const node of nodes) node.stream?.destroy()
}

// This avoids `instanceof`, because the user's client may come from another copy of ioredis.
export function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster
}

/** After a failover, an open socket still leads to the old primary, which now refuses writes. */
export function isFromReplica(error: Error): boolean {
  // Redis 6.2 puts the name of the script first.
  return /(^|-)READONLY\b/.test(error.message)
}

function fromUrl(url: string, forBlocking: boolean): Redis {
  checkStoreUrl('redis', 'The Redis URL', url)
  const client = new Redis(url, {
    retryStrategy: (attempt) => Math.min(attempt * 50, maxReconnectDelayMs),
    connectTimeout: socketTimeoutMs,
    disconnectTimeout: 100,
    maxLoadingRetryTime: maxReconnectDelayMs,
    maxRetriesPerRequest: 2,
    reconnectOnError: isFromReplica,
    ...(forBlocking && blockingOptions),
  })
  if (!forBlocking) dropWhenSilent(client)
  return ignoreErrorEvents(client)
}

function fromFunction(make: () => Redis | Cluster, forBlocking: boolean): Redis | Cluster {
  const client = make()
  if (typeof client?.defineCommand !== 'function') {
    throw new TypeError('The `redis` function must return an ioredis client, and not be async.')
  }
  if (clientsInUse.has(client)) {
    throw new TypeError('The `redis` function must make a new client each time it is called.')
  }
  clientsInUse.add(client)
  ignoreErrorEvents(client)

  if (!isCluster(client)) {
    if (forBlocking) Object.assign(client.options, blockingOptions)
    else dropWhenSilent(client)
    speedUpReconnects(client.options)
    return client
  }
  if (!forBlocking) {
    // Only a closed connection makes a Cluster look for the node that has taken over.
    client.nodes().forEach(dropWhenSilent)
    return client.on('+node', dropWhenSilent)
  }
  // A Cluster keeps the user's own `redisOptions` object, which their other clients may share.
  const redisOptions = { ...client.options.redisOptions, ...blockingOptions }
  const blocking = client.duplicate([], { redisOptions, enableOfflineQueue: true })
  disconnectRedis(client)
  return ignoreErrorEvents(blocking)
}

function speedUpReconnects(options: RedisOptions): void {
  options.reconnectOnError ??= isFromReplica
  const { retryStrategy } = options
  if (!retryStrategy) return
  // The default delay grows to 5 s, which would keep keys stuck long after an outage has ended.
  options.retryStrategy = (attempt) => {
    const delayMs = retryStrategy(attempt)
    return delayMs && Math.min(delayMs, maxReconnectDelayMs)
  }
}

/**
 * Drops a connection that has unanswered commands and receives nothing. The `socketTimeout` option of
 * ioredis is not used, because it mistakes a blocked event loop for a silent server.
 */
function dropWhenSilent(node: Redis): void {
  if (node.options.socketTimeout !== undefined) return
  node.on('connect', () => watchSocket(node))
  if (node.status === 'connect' || node.status === 'ready') watchSocket(node)
}

function watchSocket(node: Redis): void {
  const { stream } = node
  let bytesRead = stream.bytesRead
  let silentMs = 0
  const timer = setInterval(() => {
    const isSilent = node.commandQueue.length > 0 && stream.bytesRead === bytesRead
    silentMs = isSilent ? silentMs + checkSocketEveryMs : 0
    bytesRead = stream.bytesRead
    if (silentMs >= socketTimeoutMs) stream.destroy(new Error(`Socket timeout of ${silentMs} ms`))
  }, checkSocketEveryMs).unref()
  stream.once('close', () => clearInterval(timer))
}

// Commands report their own failures. Without a listener ioredis also prints every reconnect.
function ignoreErrorEvents<Client extends Redis | Cluster>(client: Client): Client {
  client.on('error', () => {})
  return client
}
