import { type ChildProcess, fork } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import type { ReadyMessage } from '@inturn/core'
import { LocalError } from '@inturn/servers'
import type { ChildKind, Command, Report } from './child-main.ts'
import type { FileVersion } from './imports.ts'

/** On Ctrl-C, a child may exit before this process sees its own signal. */
const signalDelayMs = 1_000
/** A service ends by itself within 3 s of its drain time, unless its event loop is blocked. */
const exitMs = 3_500

type Reply = Report | ({ inturn: 'ready' } & ReadyMessage)
type ReplyOf<Name> = Extract<Reply, { inturn: Name }>

export interface ChildOptions {
  kind: ChildKind
  modulePath: string | undefined
  env: NodeJS.ProcessEnv
  onFiles?(files: FileVersion[]): void
}

/** A process that runs `child-main.ts`. Each step rejects with the cause if the process ends. */
export class Child {
  readonly kind: ChildKind
  readonly loaded: Promise<ReplyOf<'loaded'>>
  /** Resolves with a description of how the process ended. */
  readonly ended: Promise<string>
  readonly #process: ChildProcess
  readonly #waiting = new Map<string, (reply: Reply) => void>()
  #failure: string | undefined
  #isServing = false

  constructor({ kind, modulePath, env, onFiles }: ChildOptions) {
    this.kind = kind
    const main = fileURLToPath(new URL('child-main.js', import.meta.url))
    this.#process = fork(main, modulePath === undefined ? [kind] : [kind, modulePath], { env })
    this.ended = new Promise((resolve) => {
      // Unlike `exit`, `close` follows the process's last message.
      this.#process.once('close', (code, signal) => resolve(signal ?? `exit code ${code}`))
      this.#process.on('error', (error) => resolve(error.message))
    })
    this.#process.on('message', (message) => {
      // The app may send messages of its own, such as the 'ready' that pm2 expects.
      if (typeof message !== 'object' || message === null) return
      const reply = { inturn: 'ready', ...message } as Reply
      if (reply.inturn === 'files') onFiles?.(reply.files)
      else if (reply.inturn === 'failed') this.#failure = reply.message
      else this.#waiting.get(reply.inturn)?.(reply)
    })
    this.loaded = this.#reply('loaded')
  }

  get pid(): number {
    return this.#process.pid as number
  }

  migrate(stateFolder: string): Promise<ReplyOf<'migrated'>> {
    this.#send({ inturn: 'migrate', stateFolder })
    return this.#reply('migrated')
  }

  async serve(): Promise<{ pid: number; url: string | undefined }> {
    this.#isServing = true
    this.#send({ inturn: 'serve' })
    const { url } = await this.#reply('ready')
    return { pid: this.pid, url }
  }

  /** Lets a service drain, and kills it if it outlasts that. Any other process is killed at once. */
  async stop(drainMs = 0): Promise<void> {
    this.#process.kill(this.#isServing ? 'SIGTERM' : 'SIGKILL')
    this.#process.kill('SIGCONT')
    const deadline = setTimeout(() => {
      console.error(`The ${this.kind} process ${this.pid} does not respond. Killing it.`)
      this.#process.kill('SIGKILL')
    }, drainMs + exitMs)
    await this.ended
    clearTimeout(deadline)
  }

  #send(command: Command): void {
    // Sending fails only if the process has ended, which the wait for its reply reports.
    this.#process.send(command, () => {})
  }

  #reply<Name extends Reply['inturn']>(name: Name): Promise<ReplyOf<Name>> {
    return new Promise((resolve, reject) => {
      this.#waiting.set(name, (reply) => resolve(reply as ReplyOf<Name>))
      void this.ended.then(async (how) => {
        if (this.#process.signalCode) await sleep(signalDelayMs)
        const subject = this.kind === 'inspector' ? 'app' : this.kind
        reject(new LocalError(this.#failure ?? `The ${subject} ended as it started (${how}).`))
      })
    })
  }
}
