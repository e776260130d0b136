import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

export const run = promisify(execFile)

/** Returns the last two lines of a failed program's error output, which usually give the reason. */
export function lastErrorLines(error: unknown): string {
  const { stderr, message } = error as Error & { stderr?: string }
  return (stderr?.trim() || message).trim().split('\n').slice(-2).join(' ')
}
