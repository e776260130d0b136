// Starts and stops the process of a private Postgres or Redis. A server stops when the process that
// started it exits, even if that process is killed.

import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { open, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { type Account, type Executable, LocalError } from '../programs/program.ts'
import { runAfterExit } from './after-this-process.ts'
import { describeProcess, livePid } from './pid-file.ts'

const startTimeoutMs = 120_000
const stopTimeoutMs = 15_000
const pollMs = 20

export interface Server {
  pid: number
  /** Resolves when the process has ended, for whatever reason. */
  exited: Promise<void>
  /** Shuts the server down cleanly, even if it is frozen. Does nothing if it has already exited. */
  stop(): Promise<void>
  /** Kills the server with SIGKILL, to simulate a crash. */
  kill(): Promise<void>
  /** Lets this process end while the server runs. The server then stops by itself. */
  unref(): void
}

export interface Store extends Server {
  url: string
  port: number
  directory: string
}

interface Launch {
  title: string
  executable: Executable
  args: string[]
  directory: string
  account?: Account | undefined
  /** A descriptor that the server inherits as its file descriptor 3. */
  descriptor?: number
  /** The log line that means that the server is ready. The default fits Postgres and Redis. */
  readyLine?: RegExp
}

// Both stores take SIGINT as "disconnect everyone, save and exit".
const stopSignal = 'SIGINT'

/** Starts a store's process, and resolves once its log says that it accepts connections. */
export async function launchServer(launch: Launch): Promise<Server> {
  const logFile = join(launch.directory, 'server.log')
  const log = await open(logFile, 'w')
  const child = spawn(launch.executable.path, launch.args, {
    ...launch.account,
    cwd: '/',
    env: serverEnv(launch.executable),
    stdio: ['ignore', log.fd, log.fd, launch.descriptor ?? 'ignore'],
    // Detach the server, or Ctrl-C would stop it while workers still need it to drain.
    detached: true,
  })
  const exited = new Promise<void>((resolve) => child.once('exit', () => resolve()))
  await once(child, 'spawn').finally(() => log.close())
  const pid = child.pid as number
  const guard = runAfterExit('kill -INT $1; kill -CONT $1', String(pid))
  void exited.then(() => guard.kill('SIGKILL'))

  const server: Server = {
    pid,
    exited,
    async stop() {
      child.kill(stopSignal)
      child.kill('SIGCONT')
      const deadline = setTimeout(() => child.kill('SIGKILL'), stopTimeoutMs)
      await exited
      clearTimeout(deadline)
    },
    async kill() {
      child.kill('SIGKILL')
      await exited
    },
    unref: () => child.unref(),
  }
  try {
    await writeFile(pidFile(launch.directory), await describeProcess(pid))
    await untilReady(child, launch, logFile)
  } catch (error) {
    await server.kill()
    throw error
  }
  return server
}

/** Stops a server that an earlier run left on this directory, and never any other process. */
export async function stopLeftover(directory: string): Promise<void> {
  const deadline = Date.now() + stopTimeoutMs
  const file = pidFile(directory)
  for (let pid = await livePid(file); pid; pid = await livePid(file)) {
    try {
      process.kill(pid, Date.now() < deadline ? stopSignal : 'SIGKILL')
      process.kill(pid, 'SIGCONT')
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error
    }
    // Wait between signals, because Redis skips saving if a second SIGINT follows quickly.
    await sleep(10 * pollMs)
  }
}

/**
 * Leaves out most of the caller's variables: PGDATA, PGPORT or a missing locale could break a
 * store.
 */
export function serverEnv(executable: Executable): NodeJS.ProcessEnv {
  const { PATH, LD_LIBRARY_PATH } = process.env
  return { PATH, LD_LIBRARY_PATH, LC_ALL: 'C', ...executable.env }
}

function pidFile(directory: string): string {
  return join(directory, 'server.pid')
}

async function untilReady(child: ChildProcess, launch: Launch, logFile: string): Promise<void> {
  const { title, readyLine = /ready to accept connections/i } = launch
  const deadline = Date.now() + startTimeoutMs
  for (;;) {
    const hasEnded = child.exitCode !== null || child.signalCode !== null
    const log = await readFile(logFile, 'utf8')
    if (!hasEnded && readyLine.test(log)) return
    if (hasEnded || Date.now() > deadline) {
      const reason = log.trim().split('\n').slice(-5).join(' ')
      throw new LocalError(`${title} did not start. The end of ${logFile} says: ${reason}`)
    }
    await sleep(pollMs)
  }
}
