import type { Cluster, Redis } from 'ioredis'
import { RedisUnreachableError } from './errors.ts'
import {
  createRedis,
  disconnectRedis,
  isCluster,
  isFromReplica,
  type RedisSource,
} from './redis-client.ts'

type Command<T> = (client: Redis | Cluster) => Promise<T>

/** A Redis connection on which every command is answered, or fails, within two seconds. */
export interface RedisLink {
  client: Redis | Cluster
  /** Use this to open another connection, such as a subscriber. */
  source: RedisSource
  /**
   * Waits for the first connection, but fails at once while Redis is known to be down, so that
   * commands never pile up. Connection trouble rejects with RedisUnreachableError, after which the
   * command may still run. Error replies from a working primary pass through unchanged.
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
  // These commands timed out and are still unanswered. A new one would only queue behind them.
  const overdue = new Set<Promise<unknown>>()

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

  function send<T>(command: Command<T>): Promise<T> {
    if (closing) throw new RedisUnreachableError('the connection has been closed')
    if (client.status !== 'ready') throw unreachable()
    if (overdue.size > 0) throw noAnswer()
    return command(client)
  }

  async function run<T>(command: Command<T>): Promise<T> {
    let hasTimedOut = false
    const sendUnlessLate = () => (hasTimedOut ? Promise.reject(noAnswer()) : send(command))
    try {
      const reply = firstConnection ? firstConnection.then(sendUnlessLate) : send(command)
      return await withTimeout(reply, () => {
        hasTimedOut = true
        if (firstConnection) return
        overdue.add(reply)
        const forget = () => overdue.delete(reply)
        reply.then(forget, forget)
      })
    } catch (error) {
      throw isConnectionTrouble(error) ? unreachable(lastError ?? error) : error
    }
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
    disconnectRedis(client)
  }

  return { client, source, run, close: () => (closing ??= quit()) }
}

function withTimeout<T>(reply: Promise<T>, onTimeout: () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    let immediate: NodeJS.Immediate | undefined
    const timer = setTimeout(() => {
      // After a blocked event loop, timers run before sockets are read. Let the reply in first.
      immediate = setImmediate(() => {
        onTimeout()
        reject(noAnswer())
      })
    }, answerWithinMs).unref()
    void reply.then(resolve, reject).then(() => {
      clearTimeout(timer)
      clearImmediate(immediate)
    })
  })
}

function noAnswer(): RedisUnreachableError {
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
