import { type ChildProcess, fork } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { printable } from '@inturn/common'
import type { ReadyMessage } from '@inturn/core'
import { LocalError } from '@inturn/servers'

const restartDelayMs = 1_000

export interface Service {
  /** Resolves when the first process is ready, and rejects if that process exits before then. */
  ready: Promise<{ pid: number; url: string | undefined }>
  stop(): Promise<void>
}

const mainModules = {
  api: import.meta.resolve('@inturn/api/main'),
  worker: import.meta.resolve('@inturn/worker/main'),
}

/** Runs an API or a worker in its own process, and starts it again if it ends after being ready. */
export function superviseService(
  kind: 'api' | 'worker',
  modulePath: string,
  env: NodeJS.ProcessEnv,
): Service {
  const main = fileURLToPath(mainModules[kind])
  const stopping = new AbortController()
  let child: ChildProcess
  let ended: Promise<string>

  function start(): void {
    child = fork(main, [modulePath], { env })
    ended = new Promise((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`))
      child.once('error', (error) => resolve(error.message))
    })
  }

  async function keepRunning(): Promise<void> {
    for (;;) {
      const how = await ended
      // Wait before restarting: on Ctrl-C, a child may exit before this process sees its own
      // signal.
      await sleep(restartDelayMs)
      if (stopping.signal.aborted) return
      console.error(`The ${kind} process ${child.pid} ended (${printable(how)}). Starting another.`)
      start()
    }
  }

  start()
  return {
    ready: new Promise((resolve, reject) => {
      child.once('message', ({ url }: ReadyMessage) => {
        // A restarted API must keep the address that was printed, even if the system chose it.
        if (kind === 'api' && url) env = { ...env, PORT: new URL(url).port || '80' }
        resolve({ pid: child.pid as number, url })
        void keepRunning()
      })
      void ended.then((how) => reject(new LocalError(`The ${kind} ended as it started (${how}).`)))
    }),
    async stop() {
      stopping.abort()
      child.kill('SIGTERM')
      child.kill('SIGCONT')
      await ended
    },
  }
}
