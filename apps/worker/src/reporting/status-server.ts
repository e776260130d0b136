import { once } from 'node:events'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { httpUrl, listenError, metricsContentType } from '@inturn/core'
import type { Worker } from '../start-worker.ts'

/** A worker that is starting or draining is alive, but not ready. */
export interface Status {
  worker?: Worker
  isReady: boolean
}

type Answer = [status: number, type: string, body: string]

/** Serves a worker's health and metrics until the process exits. Returns the server's URL. */
export async function serveStatus(host: string, port: number, status: Status): Promise<string> {
  const server = createServer(async (request, response) => {
    const [code, type, body] = await answer(request.url?.split('?')[0], status)
    response.writeHead(code, { 'content-type': type, 'cache-control': 'no-store' }).end(body)
  })
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw listenError(error, 'INTURN_WORKER_PORT', host, port)
  })
  return httpUrl(host, (server.address() as AddressInfo).port)
}

async function answer(path: string | undefined, { worker, isReady }: Status): Promise<Answer> {
  switch (path) {
    case '/healthz':
      return json(200, { status: 'ok' })
    case '/readyz': {
      const stores = isReady ? await worker?.health() : undefined
      return stores?.postgres && stores.redis
        ? json(200, { status: 'ok', ...stores })
        : json(503, { status: 'unavailable', ...stores })
    }
    case '/metrics':
      if (!worker) return json(503, { status: 'unavailable' })
      return [200, metricsContentType, await worker.metrics()]
    default:
      return json(404, { detail: 'A worker serves /healthz, /readyz and /metrics.' })
  }
}

function json(status: number, body: object): Answer {
  return [status, 'application/json', JSON.stringify(body)]
}
