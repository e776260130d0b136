import { type ChildProcess, spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { createInterface } from 'node:readline'
import { builtCommand, checkout } from './command.ts'

/** A line that is not JSON has only `msg`. */
export type LogLine = { msg: string } & Record<string, unknown>
/** A message, the fields that a line must have, or a test. */
export type LogPattern = string | Record<string, unknown> | ((line: LogLine) => boolean)
export type Env = Record<string, string | number | undefined>

export interface Exit {
  code: number | null
  signal: NodeJS.Signals | null
}

export interface Service {
  pid: number
  /** Both output streams, as they arrive. */
  logs: LogLine[]
  /** Resolves once the process has ended and all its output is in `logs`. */
  exited: Promise<Exit>
  isRunning(): boolean
  signal(name: NodeJS.Signals): void
  /** The first such line, past or future. Rejects if the process ends without one. */
  waitForLog(pattern: LogPattern): Promise<LogLine>
  /** SIGKILL, which also ends a stopped process. */
  kill(): Promise<Exit>
}

const running = new Set<ChildProcess>()
process.once('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

/** Runs an `inturn` command until it is killed, which may be many tests later. */
export function startService(args: string[], env: Env, onLog?: (line: LogLine) => void): Service {
  const child = spawn(process.execPath, [builtCommand, ...args], {
    cwd: checkout,
    env: { ...process.env, ...env } as NodeJS.ProcessEnv,
    stdio: ['ignore', 'pipe', 'pipe'],
  })
  running.add(child)
  const logs: LogLine[] = []
  const changes = new EventEmitter().setMaxListeners(0)

  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on('line', (text) => {
      const line = { ...parseLine(text), pid: child.pid }
      logs.push(line)
      onLog?.(line)
      changes.emit('change')
    })
  }
  const exited = once(child, 'close').then(([code, signal]) => {
    running.delete(child)
    changes.emit('change')
    return { code, signal }
  })

  return {
    pid: child.pid as number,
    logs,
    exited,
    isRunning: () => running.has(child),
    signal: (name) => void child.kill(name),
    async waitForLog(pattern) {
      for (;;) {
        const line = logs.find((line) => matches(line, pattern))
        if (line) return line
        if (!running.has(child)) {
          throw new Error(`\`inturn ${args.join(' ')}\` ended early:\n${formatLogs(logs)}`)
        }
        await once(changes, 'change')
      }
    },
    kill() {
      child.kill('SIGKILL')
      return exited
    },
  }
}

export function matches(line: LogLine, pattern: LogPattern): boolean {
  if (typeof pattern === 'string') return line.msg === pattern
  if (typeof pattern === 'function') return pattern(line)
  return Object.entries(pattern).every(([field, value]) => line[field] === value)
}

export function formatLogs(logs: LogLine[]): string {
  return logs.map((line) => JSON.stringify(line)).join('\n')
}

function parseLine(text: string): LogLine {
  try {
    return { msg: '', ...JSON.parse(text.startsWith('{') ? text : '') }
  } catch {
    return { msg: text }
  }
}
