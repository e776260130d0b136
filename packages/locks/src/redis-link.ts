import type { Cluster, Redis } from 'ioredis'
import { RedisUnreachableError } from './errors.ts'
import { Patience } from './patience.ts'
import {
  createRedis,
  dropRedis,
  isCluster,
  isFromReplica,
  type RedisSource,
} from './redis-client.ts'

type Command<T> = (client: Redis | Cluster) => Promise<T>

/** A connection on which nothing waits for long. */
export interface RedisLink {
  client: Redis | Cluster
  /** For a further connection, such as a subscriber. */
  source: RedisSource
  /**
   * Waits for the first connection, but fails at once while Redis is known to be down, so that
   * commands never pile up. Connection trouble rejects with RedisUnreachableError, after which the
   * command may still run. Errors with which a working primary replies pass through.
   */
  run<T>(command: Command<T>): Promise<T>
  close(): Promise<void>
}

const answerWithinMs = 2_000
const quitWithinMs = 500

const notServingReply = /^(NOAUTH|WRONGPASS|LOADING|CLUSTERDOWN|MASTERDOWN)\b/
const connectionFault =
  /^(Connection is closed|Command timed out|Command aborted|Stream isn't writeable|Socket timeout|Reached the max retries|Too many Cluster redirections|Cluster isn't ready)/

export function openRedis(source: RedisSource): RedisLink {
  const client = createRedis(source)
  let lastError: Error | undefined
  let closing: Promise<void> | undefined
  // Commands that timed out and are still unanswered. Any sent now would only queue behind them.
  const overdue = new Set<Promise<unknown>>()
  const patience = new Patience(answerWithinMs)

  let firstConnection: Promise<void> | undefined
  if (client.status !== 'ready') {
    firstConnection = new Promise((resolve) => {
      for (const event of ['ready', 'error', 'close', 'end']) {
        client.once(event, () => {
          firstConnection = undefined
          resolve()
        })
      }
    })
  }
  client.on('error', (error: Error) => {
    lastError = error
  })
  client.on('ready', () => {
    lastError = undefined
    overdue.clear()
  })
  if (client.status === 'wait') client.connect().catch(() => {})

  function unreachable(error = lastError): RedisUnreachableError {
    return new RedisUnreachableError(error ? describe(error, client) : 'the connection was lost')
  }

  function explain(error: unknown): unknown {
    return isConnectionTrouble(error) ? unreachable(lastError ?? error) : error
  }

  function send<T>(command: Command<T>): Promise<T> {
    if (closing) throw new RedisUnreachableError('the connection has been closed')
    if (client.status !== 'ready') throw unreachable()
    if (overdue.size > 0) throw silence()
    return command(client)
  }

  function run<T>(command: Command<T>): Promise<T> {
    let isGivenUp = false
    let reply: Promise<T>
    // Sent before all else, which then takes no time from the caller.
    try {
      reply = firstConnection
        ? firstConnection.then(() => (isGivenUp ? Promise.reject(silence()) : send(command)))
        : send(command)
    } catch (error) {
      return Promise.reject(explain(error))
    }

    return new Promise<T>((resolve, reject) => {
      const wait = patience.begin(() => {
        isGivenUp = true
        if (!firstConnection) overdue.add(reply)
        reject(silence())
      })
      const end = () => (isGivenUp ? overdue.delete(reply) : patience.end(wait))
      reply.then(
        (value) => {
          end()
          resolve(value)
        },
        (error) => {
          end()
          reject(explain(error))
        },
      )
    })
  }

  async function quit(): Promise<void> {
    if (client.status === 'ready' && overdue.size === 0) {
      // QUIT queues behind the commands in flight, which lets them finish.
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, quitWithinMs)
        const done = () => {
          clearTimeout(timer)
          resolve()
        }
        client.quit().then(done, done)
      })
    }
    dropRedis(client)
  }

  return { client, source, run, close: () => (closing ??= quit()) }
}

function silence(): RedisUnreachableError {
  return new RedisUnreachableError(`no answer within ${answerWithinMs} ms`)
}

function isConnectionTrouble(error: unknown): error is Error {
  if (!(error instanceof Error)) return false
  if (error.name === 'ReplyError')
    return notServingReply.test(error.message) || isFromReplica(error)
  return 'syscall' in error || 'lastNodeError' in error || connectionFault.test(error.message)
}

function describe(error: Error, client: Redis | Cluster): string {
  const { lastNodeError } = error as { lastNodeError?: Error }
  const cause: NodeJS.ErrnoException = lastNodeError ?? error
  if (cause.message.startsWith('WRONGPASS')) return 'wrong password or user name (WRONGPASS)'
  if (cause.message.startsWith('NOAUTH')) return 'it requires a password (NOAUTH)'
  if (cause.name === 'MaxRetriesPerRequestError') return 'the connection was lost'
  // A host with several addresses fails with an AggregateError, which has only a code.
  const text = cause.message || cause.code || cause.name
  // A server that does not know a command echoes its arguments.
  const password = (isCluster(client) ? client.options.redisOptions : client.options)?.password
  return password ? text.replaceAll(password, '***') : text
}
