import type { DatabaseSource } from '@inturn/db'
import type { RedisSource } from '@inturn/locks'
import type { Logger } from 'pino'
import { type AppModule, loadAppModule } from './app-module.ts'
import { chooseDatabase, chooseRedis } from './connections.ts'
import { type ReadyMessage, stopRequested } from './lifecycle.ts'
import { createServiceLogger } from './logger.ts'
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
  /** What the log calls the state that it has reached. */
  state: string
  url: string | undefined
  close(): Promise<unknown>
}

/** What the API's process and a worker's both start from. */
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

/** Closes the service once it is told to stop, and ends the process if that outlasts the drain. */
export async function serveUntilStopped(
  { logger, drainMs }: { logger: Logger; drainMs: number },
  start: () => Promise<Started>,
): Promise<void> {
  // First, or a signal could end the process in the middle of its first work.
  const stop = stopRequested()
  const { state, url, close } = await start()
  logger.info({ url }, state)
  // The callback takes the error of a parent that has just gone; `stopRequested` deals with that.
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
