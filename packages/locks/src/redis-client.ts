import { type Cluster, Redis, type RedisOptions } from 'ioredis'
import { limitSilence, silentSocketMs } from './silence.ts'

/** A URL, or a function that makes a new ioredis client each time it is called. */
export type RedisSource = string | (() => Redis | Cluster)

const maxReconnectDelayMs = 500

const blockingOptions = {
  maxRetriesPerRequest: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  enableOfflineQueue: true,
} satisfies RedisOptions

const clientsInUse = new WeakSet<Redis | Cluster>()

/** Makes a client of the caller's own. `forBlocking` suits it to a BullMQ Worker. */
export function createRedis(
  source: RedisSource,
  { forBlocking = false }: { forBlocking?: boolean } = {},
): Redis | Cluster {
  if (typeof source === 'string') return fromUrl(source, forBlocking)
  if (typeof source === 'function') return fromFunction(source, forBlocking)
  throw new TypeError(
    '`redis` must be a URL such as redis://127.0.0.1:6379, or a function that makes an ioredis client.',
  )
}

/** Ends the connection at once; by itself, ioredis gives a silent server two more seconds. */
export function dropRedis(client: Redis | Cluster): void {
  if (client.status === 'end') return
  const nodes = isCluster(client) ? client.nodes() : [client]
  client.disconnect()
  for (const node of nodes) node.stream?.destroy()
}

// Not `instanceof`: the user's client may come from another copy of ioredis.
export function isCluster(client: Redis | Cluster): client is Cluster {
  return client.isCluster
}

/** After a failover the address leads to the new primary, but an open socket to the old one. */
export function isFromReplica(error: Error): boolean {
  // Redis 6.2 puts the name of the script first.
  return /(^|-)READONLY\b/.test(error.message)
}

function fromUrl(url: string, forBlocking: boolean): Redis {
  const client = new Redis(checkUrl(url), {
    retryStrategy: (attempt) => Math.min(attempt * 50, maxReconnectDelayMs),
    connectTimeout: silentSocketMs,
    disconnectTimeout: 100,
    maxLoadingRetryTime: maxReconnectDelayMs,
    maxRetriesPerRequest: 2,
    reconnectOnError: isFromReplica,
    ...(forBlocking && blockingOptions),
  })
  if (!forBlocking) limitSilence(client)
  return silenced(client)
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
  silenced(client)

  if (!isCluster(client)) {
    if (forBlocking) Object.assign(client.options, blockingOptions)
    else limitSilence(client)
    hastenRecovery(client.options)
    return client
  }
  if (!forBlocking) {
    // Only a closed connection makes a Cluster look for the node that has taken over.
    client.nodes().forEach(limitSilence)
    return client.on('+node', limitSilence)
  }
  // A Cluster keeps the user's own `redisOptions` object, which their other clients may share.
  const redisOptions = { ...client.options.redisOptions, ...blockingOptions }
  const blocking = client.duplicate([], { redisOptions, enableOfflineQueue: true })
  dropRedis(client)
  return silenced(blocking)
}

function hastenRecovery(options: RedisOptions): void {
  options.reconnectOnError ??= isFromReplica
  const { retryStrategy } = options
  if (!retryStrategy) return
  // The default grows to 5 s, which would keep keys stuck long after an outage has ended.
  options.retryStrategy = (attempt) => {
    const delayMs = retryStrategy(attempt)
    return delayMs && Math.min(delayMs, maxReconnectDelayMs)
  }
}

// Commands report their own failures. Without a listener ioredis also prints every reconnect.
function silenced<Client extends Redis | Cluster>(client: Client): Client {
  client.on('error', () => {})
  return client
}

// Neither the URL nor the parser's error may be passed on: both hold the password.
function checkUrl(text: string): string {
  const url = text.trim()
  if (/^\/[^/]/.test(url) || isRedisUrl(url)) return url
  throw new TypeError(
    'The Redis URL is malformed. Write it as redis[s]://[user:password@]host[:port][/database], ' +
      'with any special characters in the password percent-encoded.',
  )
}

function isRedisUrl(text: string): boolean {
  try {
    const { hostname, username, password, pathname, search, hash } = new URL(text)
    decodeURIComponent(username + password)
    // An unescaped "/", "?" or "#" in a password would make its first part the host or port.
    const isWhole = /^(\/\d*)?$/.test(pathname) && !search.includes('@') && hash === ''
    return /^rediss?:\/\//.test(text) && hostname !== '' && isWhole
  } catch {
    return false
  }
}
