import { once } from 'node:events'
import { createServer, type RequestListener, type Server } from 'node:http'
import type { AddressInfo } from 'node:net'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { freshStores, type TestStores } from '../api.fixture.ts'
import { liveApp } from '../live.fixture.ts'
import { workOn } from '../worker.fixture.ts'
import { createHandler, type Handler, type HandlerOptions } from './create-handler.ts'

/** One database and one worker for all tests of a file. Each handler closes when its test ends. */
export function shareStores(): (options?: Partial<HandlerOptions>) => Promise<Handler> {
  let stores: TestStores
  let worker: AsyncDisposable
  beforeAll(async () => {
    stores = { ...(await freshStores()), app: liveApp }
    worker = await workOn({ stores })
  })
  afterAll(() => worker[Symbol.asyncDispose]())
  return async (options) => {
    const handler = await createHandler({ ...stores, ...options })
    onTestFinished(handler.close)
    return handler
  }
}

export async function serve(listener: RequestListener): Promise<{ url: string; server: Server }> {
  const server = createServer(listener).listen(0, '127.0.0.1')
  onTestFinished(() => void server.close().closeAllConnections())
  await once(server, 'listening')
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, server }
}

export function post(value: unknown, headers: Record<string, string> = {}): RequestInit {
  return {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(value),
  }
}

// biome-ignore lint/suspicious/noExplicitAny: the tests assert its shape
export async function jsonOf(response: Response | Promise<Response>): Promise<any> {
  return await (await response).json()
}
