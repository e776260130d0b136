// Runs the API and the workers, one version of the app at a time. All processes of a version have
// ended before any of the next one starts, and a process serves only once it is certain that no
// file has changed since its version began to load.

import { relative, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { printable, unlessAborted } from '@inturn/common'
import { oneLine } from '@inturn/core'
import { Child } from './child.ts'
import { versionOf } from './imports.ts'
import { SourceFiles } from './source-files.ts'

const restartDelayMs = 1_000

export interface Service {
  kind: 'api' | 'worker'
  env: NodeJS.ProcessEnv
}

export type Processes = { pid: number; url: string | undefined }[]

export interface SupervisorOptions {
  modulePath: string | undefined
  /** The API comes first. */
  services: Service[]
  stateFolder: string
  drainMs: number
  stopped: AbortSignal
  /** Is called once, when the app first runs. */
  onStarted(processes: Processes): Promise<void>
}

/**
 * Runs the app and reloads it, until `stopped` aborts. An error before the app has first run is
 * thrown. A later one is printed, and the app stays down until the next change.
 */
export async function superviseApp(options: SupervisorOptions): Promise<void> {
  const { stopped } = options
  let files: SourceFiles | undefined
  let hasStarted = false
  while (!stopped.aborted) {
    files = new SourceFiles(files)
    const version = new AppVersion(options, files)
    try {
      const { processes, applied } = await version.start()
      if (hasStarted) {
        for (const name of applied) console.log(`Applied ${printable(name)}`)
        console.log(`Reloaded. Workers: ${describeWorkers(processes.slice(1))}`)
      } else {
        await options.onStarted(processes)
      }
      hasStarted = true
      await version.outdated
    } catch (error) {
      // An error that a file caused while it was being written is not worth showing.
      files.check()
      if (!version.isOutdated) {
        if (!hasStarted) throw error
        // Installing a missing package changes package.json.
        files.add([[resolve('package.json'), versionOf('package.json')]])
        await version.stop()
        console.error(`inturn: ${printable(oneLine(error))}`)
        console.error('The app is stopped until you save a change.')
        await version.outdated
      }
    } finally {
      if (hasStarted && !stopped.aborted) {
        console.log(`${printable(relative('.', files.changed.reason))} changed. Reloading.`)
      }
      await Promise.all([version.stop(), files.close()])
    }
    await unlessAborted(files.settle(), stopped).catch(() => {})
  }
}

export function describeWorkers(workers: Processes): string {
  return workers.map(({ pid, url }) => `pid ${pid}${url ? ` at ${url}` : ''}`).join(', ')
}

/** The processes that run one version of the app's files. */
class AppVersion {
  /** Resolves when a file changes, or the command is told to stop. */
  readonly outdated: Promise<void>
  readonly #options: SupervisorOptions
  readonly #files: SourceFiles
  readonly #children = new Set<Child>()
  readonly #ending = new AbortController()

  constructor(options: SupervisorOptions, files: SourceFiles) {
    this.#options = options
    this.#files = files
    const signals = [options.stopped, files.changed]
    this.outdated = new Promise((resolve) => {
      const end = (): void => {
        for (const signal of signals) signal.removeEventListener('abort', end)
        this.#ending.abort()
        resolve()
      }
      for (const signal of signals) signal.addEventListener('abort', end)
    })
  }

  get isOutdated(): boolean {
    return this.#ending.signal.aborted
  }

  /** Loads the app, migrates and serves. Throws if a step fails or the version becomes outdated. */
  async start(): Promise<{ processes: Processes; applied: string[] }> {
    const { services, stateFolder, stopped } = this.#options
    const children = services.map((service) => this.#fork(service))
    await this.#whileCurrent(Promise.all(children.map((child) => child.loaded)))
    this.#files.dropInherited()

    // A save does not interrupt a migration, since not every statement can be rolled back.
    const migrating = (children[0] as Child).migrate(stateFolder)
    const { applied, warnings } = await unlessAborted(migrating, stopped)
    for (const warning of warnings) console.error(`inturn: ${printable(warning)}`)
    this.#assertCurrent()

    const processes = await this.#whileCurrent(Promise.all(children.map((child) => child.serve())))
    for (const [index, service] of services.entries()) {
      // The API must keep the address that was printed, even if the system chose it.
      const url = processes[index]?.url
      if (service.kind === 'api' && url) service.env.PORT = new URL(url).port || '80'
      void this.#keepRunning(service, children[index] as Child)
    }
    return { processes, applied }
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#children].map((child) => child.stop(this.#options.drainMs)))
  }

  #fork({ kind, env }: Service): Child {
    const { modulePath } = this.#options
    const child = new Child({ kind, modulePath, env, onFiles: (files) => this.#files.add(files) })
    this.#children.add(child)
    void child.ended.then(() => this.#children.delete(child))
    return child
  }

  /** Replaces a process whenever it ends, until the version is outdated. */
  async #keepRunning(service: Service, first: Child): Promise<void> {
    for (let child = first; ; ) {
      const how = await child.ended
      await sleep(restartDelayMs)
      this.#files.check()
      if (this.isOutdated) return
      console.error(
        `The ${service.kind} process ${child.pid} ended (${printable(how)}). Starting another.`,
      )
      child = this.#fork(service)
      try {
        await this.#whileCurrent(child.loaded)
        await child.serve()
      } catch (error) {
        this.#files.check()
        if (!this.isOutdated) console.error(`inturn: ${printable(oneLine(error))}`)
      }
    }
  }

  async #whileCurrent<Result>(step: Promise<Result>): Promise<Result> {
    const result = await unlessAborted(step, this.#ending.signal)
    this.#assertCurrent()
    return result
  }

  #assertCurrent(): void {
    this.#files.check()
    this.#ending.signal.throwIfAborted()
  }
}
