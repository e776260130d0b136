import {
  announceReady,
  chooseDatabase,
  chooseRedis,
  collectProcessMetrics,
  createServiceLogger,
  finishWithin,
  isEntryPoint,
  loadAppModule,
  readSettings,
  runToExit,
  stopRequested,
} from '#core'
import { startWorker } from './internal.ts'
import { type Status, serveStatus } from './reports/status-server.ts'

const closeStoresMs = 3_000

/** Applies an app module's jobs, until the process is told to stop. */
export async function runWorker(modulePath: string | undefined): Promise<void> {
  const module = await loadAppModule(modulePath)
  const settings = readSettings()
  const { host, workerPort, namespace, leaseMs, concurrency, drainMs, retentionMs } = settings
  const logger = createServiceLogger('worker', settings)
  const database = chooseDatabase(module, settings)
  const redis = await chooseRedis(module, settings, logger)

  // The port comes first: a worker that fails on it must not have started a job.
  const status: Status = { isReady: false }
  const url = workerPort === undefined ? undefined : await serveStatus(host, workerPort, status)
  if (url) collectProcessMetrics()

  const stop = stopRequested()
  const options = { database, redis, namespace, leaseMs, concurrency, drainMs, retentionMs, logger }
  const worker = await startWorker({ app: module.app, ...options })
  status.worker = worker
  status.isReady = true
  announceReady(logger, 'ready', url)

  const reason = await stop
  status.isReady = false
  logger.info({ reason }, 'stopping')
  await finishWithin(drainMs + closeStoresMs, worker.close(), logger)
}

if (isEntryPoint(import.meta.url)) await runToExit(() => runWorker(process.argv[2]))
