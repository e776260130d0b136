import type { Outcome } from '#db'
import { createRedis, dropRedis, type RedisLink, type RedisSource, redisPrefix } from '#locks'
import type { StoredOutcome } from '../jobs/job-view.ts'

/** A job that has ended. A long outcome is left out, and read from Postgres by whoever wants it. */
export type Ended = [id: string] | [id: string, outcome: StoredOutcome]

interface Topics {
  ended: Ended
  /** A key that has new events. */
  emitted: string
}

function channelOf(namespace: string | undefined, topic: keyof Topics): string {
  return `${redisPrefix(namespace)}:${topic}`
}

const maxAnnouncedLength = 1_024

/** The outcomes of one transaction. */
export interface Commit {
  outcomes: readonly Outcome[]
  finishedAtMs: number
}

/** Tells waiters and watchers what has committed. It is a hint, so a failure is of no account. */
export function announce(
  link: RedisLink,
  namespace: string | undefined,
  commits: readonly Commit[],
): void {
  const ended: Ended[] = []
  const emitted = new Set<string>()
  for (const { outcomes, finishedAtMs } of commits) {
    for (const outcome of outcomes) {
      if (outcome.status === 'pending') continue
      const { job, status, attempts, outcomeJson, events = [] } = outcome
      const isShort = outcomeJson.length <= maxAnnouncedLength
      ended.push(isShort ? [job.id, { status, attempts, outcomeJson, finishedAtMs }] : [job.id])
      for (const { key } of events) emitted.add(key)
    }
  }
  publish(link, namespace, 'ended', ended)
  publish(link, namespace, 'emitted', [...emitted])
}

/** The same for jobs that ended without a worker. */
export function announceEnded(
  link: RedisLink,
  namespace: string | undefined,
  jobs: readonly { id: string }[],
): void {
  const ended = jobs.map(({ id }): Ended => [id])
  publish(link, namespace, 'ended', ended)
}

function publish<Topic extends keyof Topics>(
  link: RedisLink,
  namespace: string | undefined,
  topic: Topic,
  news: Topics[Topic][],
): void {
  if (news.length === 0) return
  const channel = channelOf(namespace, topic)
  link.run((client) => client.publish(channel, JSON.stringify(news))).catch(() => {})
}

export interface Listener<News> {
  onNews(news: News): void
  /** Announcements may have been missed until now. */
  onListening(): void
}

/** Returns a function that stops listening. */
export type Listen<News> = (listener: Listener<News>) => () => void

export function listenFor<Topic extends keyof Topics>(
  topic: Topic,
  redis: RedisSource,
  namespace: string | undefined,
): Listen<Topics[Topic]> {
  return ({ onNews, onListening }) => {
    const client = createRedis(redis)
    const subscribe = (): void => {
      client.subscribe(channelOf(namespace, topic)).then(onListening, () => {})
    }
    client.on('message', (_: string, message: string) => {
      for (const news of JSON.parse(message)) onNews(news)
    })
    client.on('ready', subscribe)
    subscribe()
    return () => dropRedis(client)
  }
}
