import { spawn } from 'node:child_process'
import { EventEmitter, once } from 'node:events'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'

export const checkout = join(import.meta.dirname, '../..')

export const builtCommand = join(checkout, 'dist/cli/main.js')

export interface CommandOptions {
  cwd: string
  env?: NodeJS.ProcessEnv
}

export interface Ended {
  code: number | null
  stdout: string
  stderr: string
}

export interface Command {
  pid: number
  /** Resolves once it has exited, and every child that shares its output has too. */
  ended: Promise<Ended>
  /** The first match in its output. Rejects if it ends without one. */
  printed(pattern: RegExp): Promise<RegExpMatchArray>
  /** The first JSON log line with this message. */
  logged(message: string): Promise<{ url: string }>
  /** Signals the process alone. */
  signal(name: NodeJS.Signals): void
  /** Signals its whole process group, as a terminal does. */
  signalGroup(name: NodeJS.Signals): void
}

/** Starts a program in a process group of its own, which is killed when the test ends. */
export function startCommand(program: string, args: string[], options: CommandOptions): Command {
  const env = { ...process.env, ...options.env }
  const child = spawn(program, args, { cwd: options.cwd, env, detached: true })
  const pid = child.pid as number
  const changes = new EventEmitter()
  const output = { stdout: '', stderr: '' }
  let hasEnded = false
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => {
      output[name] += text
      changes.emit('change')
    })
  }
  const ended = once(child, 'close').then(([code]): Ended => {
    hasEnded = true
    changes.emit('change')
    return { code, ...output }
  })
  onTestFinished(async ({ signal }) => {
    // A timeout does not say what the test was waiting for.
    if (signal.aborted && !hasEnded)
      console.error(`${program} ${args.join(' ')} still ran:`, output)
    if (!hasEnded) process.kill(-pid, 'SIGKILL')
    await ended
  })

  async function printed(pattern: RegExp): Promise<RegExpMatchArray> {
    for (;;) {
      const all = `${output.stdout}\n${output.stderr}`
      const match = all.match(pattern)
      if (match) return match
      if (hasEnded) throw new Error(`${program} ended without printing ${pattern}:\n${all}`)
      await once(changes, 'change')
    }
  }

  return {
    pid,
    ended,
    printed,
    logged: async (message) => JSON.parse((await printed(RegExp(`{.*"msg":"${message}"}`)))[0]),
    signal: (name) => void child.kill(name),
    signalGroup: (name) => void process.kill(-pid, name),
  }
}

/** Starts the `inturn` command as it is published. */
export function startInturn(args: string[], options: CommandOptions): Command {
  return startCommand('node', [builtCommand, ...args], options)
}

/** Runs a program to its end and gives its output. Throws if it fails. */
export async function succeed(
  program: string,
  args: string[],
  options: CommandOptions,
): Promise<string> {
  const { code, stdout, stderr } = await startCommand(program, args, options).ended
  if (code !== 0) throw new Error(`${program} ${args.join(' ')} failed:\n${stdout}\n${stderr}`)
  return stdout
}
