import { PassThrough } from 'node:stream'
import { startProxy } from '@inturn/test-support/proxy'
import { Client } from '@stomp/stompjs'
import { createClient } from 'inturn/client'
import { WebSocket } from 'ws'
import type { Heard } from './history.ts'

interface Course {
  key: string
  after: number
  /** Asked for each connection. Gives nothing while no API listens. */
  chooseApi(): string | undefined
  signal: AbortSignal
}

/** Hands on events just as they come. It may end early, and throws if it is turned down. */
export type Follow = (course: Course) => AsyncIterable<Heard>

/** The client resumes by itself. It knows one URL, so a proxy plays the load balancer. */
async function* overSse({ key, after, chooseApi, signal }: Course): AsyncIterable<Heard> {
  const balancer = await startProxy(0)
  function beforeEachTry() {
    const url = chooseApi()
    balancer.refuse(!url)
    if (url) balancer.retarget(Number(new URL(url).port))
    return {}
  }
  const url = `http://127.0.0.1:${balancer.port}`
  const client = createClient({ url, headers: beforeEachTry, retryForMs: Infinity })
  try {
    yield* client.watch(key, { after, signal }) as AsyncIterable<Heard>
  } finally {
    await balancer.close()
  }
}

/** Ends with its connection, or when Postgres cannot be reached. */
async function* overStomp({ key, after, chooseApi, signal }: Course): AsyncIterable<Heard> {
  const url = chooseApi()
  if (!url || signal.aborted) return
  const events = new PassThrough({ objectMode: true })
  const socket = new WebSocket(`${url}/stomp`, ['v12.stomp'])
  const hangUp = () => socket.terminate()
  socket.on('error', () => {}).on('close', () => events.end())
  signal.addEventListener('abort', hangUp)

  const client = new Client({ webSocketFactory: () => socket, reconnectDelay: 0 })
  client.onStompError = ({ body }) => events.destroy(new Error(`${key}: ${body}`))
  client.onConnect = () =>
    client.subscribe(
      `/keys/${key}`,
      ({ headers, body }) => {
        const [id, type, data] = [headers['event-id'], headers['event-type'], JSON.parse(body)]
        if (id) events.write({ id: Number(id), type, data })
        else if (data.code === 'unavailable') hangUp()
        else events.destroy(Object.assign(new Error(`${key}: ${body}`), { code: data.code }))
      },
      { after: String(after) },
    )
  client.activate()
  try {
    yield* events
  } finally {
    signal.removeEventListener('abort', hangUp)
    hangUp()
  }
}

export const transports: Record<string, Follow> = { sse: overSse, stomp: overStomp }
