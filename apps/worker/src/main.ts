import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import {
  announceReady,
  chooseDatabase,
  chooseRedis,
  createServiceLogger,
  finishWithin,
  httpUrl,
  isEntryPoint,
  listenError,
  loadAppModule,
  readSettings,
  runToExit,
  stopRequested,
} from '#core'
import { startWorker } from './internal.ts'

const closeStoresMs = 3_000

type Health = () => Promise<{ postgres: boolean; redis: boolean }>

/** Applies an app module's jobs, until the process is told to stop. */
export async function runWorker(modulePath: string | undefined): Promise<void> {
  const module = await loadAppModule(modulePath)
  const settings = readSettings()
  const { host, workerPort, namespace, leaseMs, concurrency, drainMs, retentionMs } = settings
  const logger = createServiceLogger('worker', settings)
  const database = chooseDatabase(module, settings)
  const redis = await chooseRedis(module, settings, logger)

  // The port comes first: a worker that fails on it must not have started a job.
  let health: Health | undefined
  const url =
    workerPort === undefined ? undefined : await serveHealth(host, workerPort, () => health)

  const stop = stopRequested()
  const options = { database, redis, namespace, leaseMs, concurrency, drainMs, retentionMs, logger }
  const worker = await startWorker({ app: module.app, ...options })
  health = () => worker.health()
  announceReady(logger, 'ready', url)

  const reason = await stop
  health = undefined
  logger.info({ reason }, 'stopping')
  await finishWithin(drainMs + closeStoresMs, worker.close(), logger)
}

/** `current` gives nothing while the worker starts or drains. It is alive then, but not ready. */
async function serveHealth(
  host: string,
  port: number,
  current: () => Health | undefined,
): Promise<string> {
  async function answer(path: string | undefined): Promise<[status: number, body: object]> {
    if (path === '/healthz') return [200, { status: 'ok' }]
    if (path !== '/readyz') return [404, { detail: 'A worker serves /healthz and /readyz.' }]
    const stores = await current()?.()
    return stores?.postgres && stores.redis
      ? [200, { status: 'ok', ...stores }]
      : [503, { status: 'unavailable', ...stores }]
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request.url?.split('?')[0])
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  })
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw listenError(error, 'INTURN_WORKER_PORT', host, port)
  })
  return httpUrl(host, (server.address() as AddressInfo).port)
}

if (isEntryPoint(import.meta.url)) await runToExit(() => runWorker(process.argv[2]))
