import { printableLines } from '@inturn/common'
import { serverError } from '@inturn/db'
import { type LoggerOptions, pino } from 'pino'
import { hidePasswords } from '../service/failure.ts'

type LogMethod = (fields: object, message: string) => void

/** A pino logger fits, and so does Fastify's. */
export interface Logger {
  debug?: LogMethod
  info: LogMethod
  warn: LogMethod
  error: LogMethod
}

/** What keeps passwords and control characters out of every log that inturn makes. */
export const safeLogOptions: LoggerOptions = {
  // ioredis attaches the failed command to its errors, and AUTH's argument is the password.
  redact: ['*.command.args'],
  // JSON escapes only the controls below U+0020.
  hooks: { streamWrite: (line) => printableLines(hidePasswords(line)) },
}

export function defaultLogger(): Logger {
  return pino({ ...safeLogOptions, name: 'inturn', level: 'warn' })
}

/** Postgres's messages in these states name tables, roles or locks, and quote no value. */
const statesWithoutValues = /^(08|25|28|3D|3F|40|53|55|57|58|IT|42(501|703|P01))/

/** For an error from the app's code or queries, whose message may quote an input or a token. */
export function nameError(error: unknown): string {
  const refusal = serverError(error)
  if (refusal) {
    const { code, message } = refusal
    return statesWithoutValues.test(code) ? message : `PostgresError ${code}`
  }
  if (!(error instanceof Error)) return `a thrown ${typeof error}`
  const { code } = error as { code?: unknown }
  return typeof code === 'string' && /^[A-Z_]+$/.test(code) ? `${error.name} ${code}` : error.name
}

/** Where an error was thrown, without what it says. */
export function framesOf(error: unknown): string[] {
  if (!(error instanceof Error)) return []
  const stack = String(error.stack).replace(error.message, '')
  return stack.match(/(?<=^ {4}at ).*/gm) ?? []
}
