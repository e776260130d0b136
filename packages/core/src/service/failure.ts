// Reports the error that ends a command as one readable line.

import { realpathSync } from 'node:fs'
import { pathToFileURL } from 'node:url'
import { printable } from '@inturn/common'
import { DatabaseUnreachableError, isUnreachable } from '@inturn/db'
import { hidePasswords } from '../telemetry/log.ts'

/**
 * A process cannot start until the settings, the app module or a store is changed. The message says
 * what to change.
 */
export class StartError extends Error {
  override readonly name = 'StartError'
}

/**
 * Runs a command and then exits the process, because an app module may keep its own handles open.
 */
export async function runToExit(command: () => Promise<void>): Promise<never> {
  try {
    await command()
  } catch (error) {
    console.error(`inturn: ${printable(oneLine(error))}`)
    process.exitCode = 1
  }
  // Writes to a pipe are asynchronous on macOS.
  for (const stream of [process.stdout, process.stderr]) {
    await new Promise((resolve) => stream.write('', resolve))
  }
  process.exit()
}

export function isEntryPoint(moduleUrl: string): boolean {
  const script = process.argv[1]
  return script !== undefined && pathToFileURL(realpathSync(script)).href === moduleUrl
}

/**
 * Wraps an error that means that Postgres is unreachable in one that says so. Returns other errors
 * unchanged.
 */
export function explainOutage(error: unknown): unknown {
  return isUnreachable(error) ? new DatabaseUnreachableError(error) : error
}

export function oneLine(error: unknown): string {
  const message = error instanceof Error ? error.message || error.name : String(error)
  return hidePasswords(message.trim().replaceAll(/\s*\n\s*/g, ' '))
}

/** Explains a failure to listen. `setting` is the variable that chose the port. */
export function listenError(error: unknown, setting: string, host: string, port: number): unknown {
  const { code, syscall } = error as NodeJS.ErrnoException
  if (code === 'EADDRINUSE') {
    return new StartError(`Port ${port} is in use. Stop what listens there, or set ${setting}.`)
  }
  if (syscall !== 'listen' && syscall !== 'getaddrinfo') return error
  return new StartError(
    code === 'EACCES'
      ? `This user may not listen on port ${port}. Set ${setting} to 1024 or more.`
      : `Cannot listen on ${host} (${code}). Set HOST to an address of this machine.`,
  )
}
