// The life of an API or worker process: it loads the app and the settings, starts, serves until it
// is told to stop, and drains.

import type { DatabaseSource } from '@inturn/db'
import type { RedisSource } from '@inturn/locks'
import { type Logger, pino } from 'pino'
import { safeErrorName, safeLogOptions, stackFramesOf } from '../telemetry/log.ts'
import { type AppModule, loadAppModule } from './app-module.ts'
import { chooseDatabase, chooseRedis } from './connections.ts'
import { readSettings, type Settings } from './settings.ts'

const closeStoresMs = 3_000

interface Service {
  module: AppModule
  settings: Settings
  logger: Logger
  database: DatabaseSource
  redis: RedisSource
}

interface Started {
  /** The message to log once the service has started. */
  state: string
  url: string | undefined
  close(): Promise<unknown>
}

/**
 * Loads the app module, the settings, the logger and the stores' addresses, which the API and the
 * worker both need.
 */
export async function prepareService(
  name: string,
  modulePath: string | undefined,
): Promise<Service> {
  const module = await loadAppModule(modulePath)
  const settings = readSettings()
  const logger = createServiceLogger(name, settings)
  const database = chooseDatabase(module, settings)
  const redis = await chooseRedis(module, settings, logger)
  return { module, settings, logger, database, redis }
}

/**
 * Starts a service, and closes it when the process is told to stop. If closing outlasts the drain
 * time, it ends the process.
 */
export async function serveUntilStopped(
  { logger, drainMs }: { logger: Logger; drainMs: number },
  start: () => Promise<Started>,
): Promise<void> {
  // Listen for signals first, or one could kill the process in the middle of its first work.
  const stop = stopRequested()
  const { state, url, close } = await start()
  logger.info({ url }, state)
  // The callback ignores the error from a parent that has just exited. `stopRequested` handles that
  // case.
  if (process.connected) process.send?.({ url } satisfies ReadyMessage, () => {})

  logger.info({ reason: await stop }, 'stopping')
  const deadlineMs = drainMs + closeStoresMs
  const deadline = setTimeout(() => {
    logger.error({ deadlineMs }, 'did not stop in time')
    process.exit(1)
  }, deadlineMs)
  await close()
  clearTimeout(deadline)
  logger.info('stopped')
}

/** The message that a service sends to the parent that forked it, once it is ready. */
export interface ReadyMessage {
  url: string | undefined
}

/**
 * Resolves at the first request to stop: a signal, or the end of a parent that forked this process.
 * Later signals change nothing, since one Ctrl-C often arrives twice: from the terminal and from npm.
 */
export function stopRequested(signals: NodeJS.Signals[] = ['SIGINT', 'SIGTERM']): Promise<string> {
  return new Promise((resolve) => {
    for (const signal of signals) process.on(signal, resolve)
    if (process.connected === false) resolve('orphaned')
    process.once('disconnect', () => resolve('orphaned'))
  })
}

export function httpUrl(host: string, port: number): string {
  return `http://${host.includes(':') ? `[${host}]` : host}:${port}`
}

/** Creates the logger of a service process. It also logs an uncaught exception, and then exits. */
export function createServiceLogger(name: string, settings: Settings): Logger {
  const logger = pino(
    { ...safeLogOptions, name, level: settings.logLevel },
    pino.destination({ sync: true }),
  )
  process.on('uncaughtException', (error) => {
    // The worker has already logged this error with its job, and keeps running.
    if (Object(error).name === 'JobEndedError') return
    // The message is left out, since it may hold a job's input.
    logger.fatal({ cause: safeErrorName(error), frames: stackFramesOf(error) }, 'crashed')
    process.exit(1)
  })
  return logger
}
