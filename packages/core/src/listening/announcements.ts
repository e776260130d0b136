// Announcements are Redis pub/sub messages which say that a job has ended or that a key has new
// events. They only make delivery faster. Listeners also poll Postgres, so a lost one does no harm.

import type { Outcome } from '@inturn/db'
import { createRedis, disconnectRedis, redisPrefix } from '@inturn/locks'
import type { StoredOutcome } from '../jobs/job-view.ts'
import type { Stores } from '../stores/stores.ts'

/**
 * The announcement of a job that has ended. A long outcome is omitted, and listeners read it from
 * Postgres. An outcome comes with its database's id, because all databases that use one Redis share
 * its channels, and a job in another database may have the same id.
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

/** Tells waiters and watchers what has committed. A failure to publish does not affect the jobs. */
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

/** Announces jobs that ended without running, because they were cancelled or expired. */
export function announceEnded(stores: Stores, jobs: readonly { id: string }[]): void {
  const ended = jobs.map(({ id }): Ended => [id])
  publish(stores, 'ended', ended)
}

function publish<Topic extends keyof Topics>(
  stores: Stores,
  topic: Topic,
  payload: Topics[Topic][],
): void {
  if (payload.length === 0) return
  const channel = channelOf(stores.namespace, topic)
  stores.link
    .run((client) => client.publish(channel, JSON.stringify(payload)))
    .catch(logReplyError(stores))
}

export interface Listener<Message> {
  onMessage(payload: Message): void
  /** Called after each successful subscribe. Announcements before it may have been missed. */
  onSubscribed(): void
}

/** Returns a function that stops listening. */
export type Listen<Message> = (listener: Listener<Message>) => () => void

export function listenFor<Topic extends keyof Topics>(
  stores: Stores,
  topic: Topic,
): Listen<Topics[Topic]> {
  return ({ onMessage, onSubscribed }) => {
    const client = createRedis(stores.link.source)
    const subscribe = (): void => {
      client.subscribe(channelOf(stores.namespace, topic)).then(onSubscribed, logReplyError(stores))
    }
    client.on('message', (_: string, message: string) => {
      for (const payload of parseList(message))
        if (isValidMessage[topic](payload)) onMessage(payload as Topics[Topic])
    })
    client.on('ready', subscribe)
    subscribe()
    return () => disconnectRedis(client)
  }
}

/** Tolerates malformed messages, because anyone may publish anything on a channel. */
function parseList(message: string): unknown[] {
  try {
    const list: unknown = JSON.parse(message)
    return Array.isArray(list) ? list : []
  } catch {
    return []
  }
}

const isValidMessage: Record<keyof Topics, (payload: unknown) => boolean> = {
  ended: (payload) => Array.isArray(payload) && typeof payload[0] === 'string',
  emitted: (payload) => typeof payload === 'string',
}

/** Logs only the errors that Redis replies with. Other code reports that Redis is down. */
function logReplyError({ redisOutage }: Stores): (error: unknown) => void {
  return (error) => {
    if (Object(error).name === 'ReplyError') redisOutage.recordFailure(error)
  }
}
