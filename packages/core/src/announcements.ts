import type { StoredStatus, Verdict } from '#db'
import { createRedis, dropRedis, type RedisLink, type RedisSource, redisPrefix } from '#locks'

function channelOf(namespace: string | undefined): string {
  return `${redisPrefix(namespace)}:ended`
}

/** A job that has ended. A long outcome is left out, and read from Postgres by whoever wants it. */
export type Ended = [id: string] | [id: string, outcome: AnnouncedOutcome]

export interface AnnouncedOutcome {
  status: StoredStatus
  attempts: number
  outcomeJson: string
  finishedAtMs: number
}

const maxAnnouncedLength = 1_024

/** Tells waiters of verdicts that have committed. It is a hint, so a failure is of no account. */
export function announce(
  link: RedisLink,
  namespace: string | undefined,
  verdicts: readonly Verdict[],
  finishedAtMs: number,
): void {
  const ended = verdicts.flatMap((verdict): Ended[] => {
    if (verdict.status === 'pending') return []
    const { id, status, attempts, outcomeJson } = verdict
    if (outcomeJson.length > maxAnnouncedLength) return [[id]]
    return [[id, { status, attempts, outcomeJson, finishedAtMs }]]
  })
  if (ended.length === 0) return
  link.run((client) => client.publish(channelOf(namespace), JSON.stringify(ended))).catch(() => {})
}

export interface Listener {
  onEnded(jobs: Ended[]): void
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
  client.on('message', (_: string, message: string) => onEnded(JSON.parse(message)))
  client.on('ready', subscribe)
  subscribe()
  return () => dropRedis(client)
}
