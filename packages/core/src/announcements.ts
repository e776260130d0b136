import { createRedis, dropRedis, type RedisLink, type RedisSource, redisPrefix } from '#locks'

function channelOf(namespace: string | undefined): string {
  return `${redisPrefix(namespace)}:ended`
}

/** Tells waiters which jobs have ended. It is a hint, so a failure is of no account. */
export function announce(link: RedisLink, namespace: string | undefined, ids: string[]): void {
  if (ids.length === 0) return
  link.run((client) => client.publish(channelOf(namespace), ids.join(' '))).catch(() => {})
}

export interface Listener {
  onEnded(ids: string[]): void
  /** Announcements may have been missed until now. */
  onListening(): void
}

/** Returns a function that stops listening. */
export function listen(
  redis: RedisSource,
  namespace: string | undefined,
  { onEnded, onListening }: Listener,
): () => void {
  const client = createRedis(redis)
  const subscribe = (): void => {
    client.subscribe(channelOf(namespace)).then(onListening, () => {})
  }
  client.on('message', (_: string, message: string) => onEnded(message.split(' ')))
  client.on('ready', subscribe)
  subscribe()
  return () => dropRedis(client)
}
