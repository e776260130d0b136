import { type Logger, pino } from 'pino'
import { framesOf, nameError, safeLogOptions } from '../telemetry/log.ts'
import type { Settings } from './settings.ts'

/** The log of a service process. It also reports the error that crashes the process. */
export function createServiceLogger(name: string, settings: Settings): Logger {
  const logger = pino(
    { ...safeLogOptions, name, level: settings.logLevel },
    pino.destination({ sync: true }),
  )
  process.on('uncaughtException', (error) => {
    // A worker has logged this one with its job, and goes on.
    if (Object(error).name === 'JobEndedError') return
    // The message is left out, since it may hold a job's input.
    logger.fatal({ cause: nameError(error), frames: framesOf(error) }, 'crashed')
    process.exit(1)
  })
  return logger
}
