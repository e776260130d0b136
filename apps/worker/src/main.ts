import {
  collectProcessMetrics,
  isEntryPoint,
  prepareService,
  runToExit,
  serveUntilStopped,
} from '@inturn/core'
import { startWorker } from './internal.ts'
import { type Status, serveStatus } from './reporting/status-server.ts'

/** Applies an app module's jobs, until the process is told to stop. */
export async function runWorker(modulePath: string | undefined): Promise<void> {
  const { module, settings, logger, database, redis } = await prepareService('worker', modulePath)
  const { host, workerPort, namespace, leaseMs, concurrency, drainMs, retentionMs } = settings
  const options = { database, redis, namespace, leaseMs, concurrency, drainMs, retentionMs, logger }

  // Open the port first, so that a worker that cannot listen exits before it has started any job.
  const status: Status = { isReady: false }
  const url = workerPort === undefined ? undefined : await serveStatus(host, workerPort, status)
  if (url) collectProcessMetrics()

  await serveUntilStopped({ logger, drainMs }, async () => {
    const worker = await startWorker({ app: module.app, ...options })
    status.worker = worker
    status.isReady = true
    const close = (): Promise<void> => {
      status.isReady = false
      return worker.close()
    }
    return { state: 'ready', url, close }
  })
}

if (isEntryPoint(import.meta.url)) await runToExit(() => runWorker(process.argv[2]))
