import type { Outcome } from '@inturn/db'
import { createRedis, dropRedis, redisPrefix } from '@inturn/locks'
import type { StoredOutcome } from '../jobs/job-view.ts'
import type { Stores } from '../stores/stores.ts'

/**
 * A job that has ended. A long outcome is left out, and read from Postgres by whoever wants it. A job
 * of another database may have the same id, and channels are shared by all databases of one Redis.
 */
export type Ended = [id: string] | [id: string, outcome: StoredOutcome, databaseId: string]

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
export function announce(stores: Stores, commits: readonly Commit[]): void {
  const ended: Ended[] = []
  const emitted = new Set<string>()
  for (const { outcomes, finishedAtMs } of commits) {
    for (const outcome of outcomes) {
      if (outcome.status === 'pending') continue
      const { job, status, attempts, outcomeJson, events = [] } = outcome
      const isShort = outcomeJson.length <= maxAnnouncedLength
      ended.push(
        isShort
          ? [job.id, { status, attempts, outcomeJson, finishedAtMs }, stores.databaseId.last]
          : [job.id],
      )
      for (const { key } of events) emitted.add(key)
    }
  }
  publish(stores, 'ended', ended)
  publish(stores, 'emitted', [...emitted])
}

/** The same for jobs that ended without a worker. */
export function announceEnded(stores: Stores, jobs: readonly { id: string }[]): void {
  const ended = jobs.map(({ id }): Ended => [id])
  publish(stores, 'ended', ended)
}

function publish<Topic extends keyof Topics>(
  stores: Stores,
  topic: Topic,
  news: Topics[Topic][],
): void {
  if (news.length === 0) return
  const channel = channelOf(stores.namespace, topic)
  stores.link
    .run((client) => client.publish(channel, JSON.stringify(news)))
    .catch(logRefusal(stores))
}

export interface Listener<News> {
  onNews(news: News): void
  /** Announcements may have been missed until now. */
  onListening(): void
}

/** Returns a function that stops listening. */
export type Listen<News> = (listener: Listener<News>) => () => void

export function listenFor<Topic extends keyof Topics>(
  stores: Stores,
  topic: Topic,
): Listen<Topics[Topic]> {
  return ({ onNews, onListening }) => {
    const client = createRedis(stores.link.source)
    const subscribe = (): void => {
      client.subscribe(channelOf(stores.namespace, topic)).then(onListening, logRefusal(stores))
    }
    client.on('message', (_: string, message: string) => {
      for (const news of listIn(message)) if (isNews[topic](news)) onNews(news as Topics[Topic])
    })
    client.on('ready', subscribe)
    subscribe()
    return () => dropRedis(client)
  }
}

/** Anyone may publish anything on a channel. */
function listIn(message: string): unknown[] {
  try {
    const list: unknown = JSON.parse(message)
    return Array.isArray(list) ? list : []
  } catch {
    return []
  }
}

const isNews: Record<keyof Topics, (news: unknown) => boolean> = {
  ended: (news) => Array.isArray(news) && typeof news[0] === 'string',
  emitted: (news) => typeof news === 'string',
}

/** Others report a Redis that is down. */
function logRefusal({ redisOutage }: Stores): (error: unknown) => void {
  return (error) => {
    if (Object(error).name === 'ReplyError') redisOutage.failed(error)
  }
}
