import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

export const run = promisify(execFile)

/** The last thing that a failed program said, which is usually the reason. */
export function lastWords(error: unknown): string {
  const { stderr, message } = error as Error & { stderr?: string }
  return (stderr?.trim() || message).trim().split('\n').slice(-2).join(' ')
}
