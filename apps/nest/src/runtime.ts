import type { Handler, HandlerOptions } from '@inturn/api'
import { assertMigrated, type ConnectOptions, connect, type Inturn, migrate } from '@inturn/core'
import { createLocks, type Locks } from '@inturn/locks'
import { startWorker, type Worker } from '@inturn/worker'
import type { AbstractHttpAdapter, HttpAdapterHost, ModulesContainer } from '@nestjs/core'
import type { Attachment } from './attachment.ts'
import { forwardingClient } from './client.ts'
import { discoverApp } from './discovery.ts'
import type { InturnModuleOptions } from './options.ts'

/**
 * Nest's server does not close until its requests have ended, and a request may be waiting for a
 * job that no worker is left to run. Such a request gets this long.
 */
const requestGraceMs = 5_000

/** The client, locks, API and worker of one Nest application. module.ts calls these steps in order. */
export class Runtime implements Attachment {
  #options: InturnModuleOptions | undefined
  #started: { options: ConnectOptions; client: Inturn } | undefined
  #locks: Locks | undefined
  #api: Handler | undefined
  #worker: Worker | undefined
  #graceTimer: NodeJS.Timeout | undefined
  #closed = false

  readonly client: Inturn = forwardingClient(
    () => this.#running().client,
    async () => await this.#started?.client.close(),
  )

  /** The options come later than the runtime, so that their factory may inject its users. */
  configure(options: InturnModuleOptions): void {
    this.#options = options
  }

  locks(): Locks {
    if (this.#closed) throw new Error('A @Locked method was called after the application closed.')
    const { redis, namespace } = this.#configured()
    this.#locks ??= createLocks({ redis, namespace })
    return this.#locks
  }

  async connect(modules: ModulesContainer, { httpAdapter }: HttpAdapterHost): Promise<void> {
    const { app = {}, migrate: shouldMigrate, worker: _worker, api, ...stores } = this.#configured()
    const options = { ...stores, app: discoverApp(modules, app, this) }
    // An application that only uses `@Locked` needs none of inturn's tables.
    if (shouldMigrate) await migrate(options)
    else if (hasMutations(options)) await assertMigrated(options)
    // An application context, such as a worker's, has no server.
    if (api && httpAdapter) this.#api = await serveApi(httpAdapter, { ...options, ...api })
    this.#started = { options, client: connect(options) }
  }

  async startWorker(): Promise<void> {
    const { worker = true } = this.#configured()
    const { maxBacklog: _maxBacklog, ...options } = this.#running().options
    if (!worker || !hasMutations(options)) return
    this.#worker = await startWorker({ ...options, ...(worker === true ? {} : worker) })
  }

  async drainWorker(): Promise<void> {
    await this.#worker?.close()
  }

  /** Ends the streams and waits that would keep Nest's server from closing. */
  async endRequests(): Promise<void> {
    this.#graceTimer ??= setTimeout(() => void this.client.close(), requestGraceMs).unref()
    await this.#api?.close()
  }

  async disconnect(): Promise<void> {
    clearTimeout(this.#graceTimer)
    await Promise.all([this.client.close(), this.#locks?.close()])
    this.#closed = true
  }

  #configured(): InturnModuleOptions {
    if (this.#options) return this.#options
    throw new Error('A @Locked method was called before InturnModule had its options.')
  }

  #running(): { options: ConnectOptions; client: Inturn } {
    if (this.#started) return this.#started
    throw new Error(
      "inturn's client was used before the application started. Use it in onModuleInit or later. In a test, call init() on the module or the application.",
    )
  }
}

/** Nest's Express and Fastify adapters both accept the handler as middleware. */
async function serveApi(adapter: AbstractHttpAdapter, options: HandlerOptions): Promise<Handler> {
  // An application that does not serve the API need not load Fastify and the console.
  const { createHandler } = await import('@inturn/api')
  const handler = await createHandler(options)
  adapter.use(handler.node)
  adapter.getHttpServer().on('upgrade', handler.upgrade)
  return handler
}

function hasMutations({ app }: ConnectOptions): boolean {
  return Object.keys(app.mutations).length > 0
}
