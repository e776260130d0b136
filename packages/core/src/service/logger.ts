import { type Logger, pino } from 'pino'
import { framesOf, nameError } from '../telemetry/log.ts'
import { hidePasswords } from './failure.ts'
import type { Settings } from './settings.ts'

/** The log of a service process. It also reports the error that crashes the process. */
export function createServiceLogger(name: string, settings: Settings): Logger {
  const logger = pino(
    {
      name,
      level: settings.logLevel,
      // ioredis attaches the failed command to its errors, and AUTH's argument is the password.
      redact: ['*.command.args'],
      hooks: { streamWrite: hidePasswords },
    },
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
