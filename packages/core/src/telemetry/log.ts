// Logging that keeps secrets out: no password, job input or token may reach a log line.

import { printableLines } from '@inturn/common'
import { serverError } from '@inturn/db'
import { type LoggerOptions, pino } from 'pino'

type LogMethod = (fields: object, message: string) => void

/** The logger that inturn writes to. A pino logger and Fastify's logger both fit this type. */
export interface Logger {
  debug?: LogMethod
  info: LogMethod
  warn: LogMethod
  error: LogMethod
}

/**
 * These pino options keep passwords and control characters out of every log that inturn creates.
 */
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

/**
 * Names an error from the app's code or queries without its message, which may quote an input or a
 * token.
 */
export function safeErrorName(error: unknown): string {
  const postgresError = serverError(error)
  if (postgresError) {
    const { code, message } = postgresError
    return statesWithoutValues.test(code) ? message : `PostgresError ${code}`
  }
  if (!(error instanceof Error)) return `a thrown ${typeof error}`
  const { code } = error as { code?: unknown }
  return typeof code === 'string' && /^[A-Z_]+$/.test(code) ? `${error.name} ${code}` : error.name
}

/** Returns an error's stack frames without its message. */
export function stackFramesOf(error: unknown): string[] {
  if (!(error instanceof Error)) return []
  const stack = String(error.stack).replace(error.message, '')
  return stack.match(/(?<=^ {4}at ).*/gm) ?? []
}

/** Hides the password of every URL in a text, even a password that is not percent-encoded. */
export function hidePasswords(text: string): string {
  return text.replaceAll(/(:\/\/[^\s:@/"]*:)(?!\/\/)[^\s"]+@/g, '$1***@')
}
