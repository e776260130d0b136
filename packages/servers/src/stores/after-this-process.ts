import { type ChildProcess, spawn } from 'node:child_process'

/**
 * Runs a shell script after this process exits, without keeping this process alive. The shell waits
 * on a pipe from this process, which closes even after a kill -9.
 */
export function runAfterExit(script: string, ...args: string[]): ChildProcess {
  const shell = spawn('/bin/sh', ['-c', `read _; ${script}`, 'sh', ...args], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  })
  shell.unref()
  return shell
}
