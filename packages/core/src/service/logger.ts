import { type Logger, pino } from 'pino'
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
    logger.fatal({ err: error }, 'crashed')
    process.exit(1)
  })
  return logger
}
