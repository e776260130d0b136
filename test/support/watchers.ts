import { EventEmitter, once } from 'node:events'
import { get, type IncomingMessage } from 'node:http'
import { Client, type IFrame, type StompConfig } from '@stomp/stompjs'
import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { onTestFinished } from 'vitest'
import { type ClientOptions, WebSocket } from 'ws'

type HeaderMap = Record<string, string>

/** What has arrived so far, and a way to wait for more. */
export class Inbox<Item> {
  readonly items: Item[] = []
  readonly #changes = new EventEmitter()

  readonly add = (item: Item): void => {
    this.items.push(item)
    this.#changes.emit('change', item)
  }

  /** Hands on every item, past and future. */
  each(take: (item: Item) => void): void {
    for (const item of this.items) take(item)
    this.#changes.on('change', take)
  }

  /** All items, once there are at least this many. */
  async atLeast(count: number): Promise<Item[]> {
    while (this.items.length < count) await once(this.#changes, 'change')
    return this.items
  }

  /** The first such item, past or future. */
  async find(isIt: (item: Item) => boolean): Promise<Item> {
    for (let index = 0; ; index++) {
      const item = (await this.atLeast(index + 1))[index] as Item
      if (isIt(item)) return item
    }
  }
}

export interface EventStream {
  response: IncomingMessage
  /** The bare id with which the stream opened. */
  after: number
  events: Inbox<EventSourceMessage>
  comments: Inbox<string>
  closed: Promise<unknown>
}

export function eventsPath(key: string): string {
  return `/keys/${encodeURIComponent(key)}/events`
}

/** Reads server-sent events until the test ends. Throws if the server refuses. */
export async function openStream(url: string, headers: HeaderMap = {}): Promise<EventStream> {
  const request = get(url, { headers, agent: false })
  onTestFinished(() => void request.destroy())
  const [response] = (await once(request, 'response')) as [IncomingMessage]
  if (response.statusCode !== 200) throw new Error(`Refused: ${await response.toArray()}`)
  const [events, comments] = [new Inbox<EventSourceMessage>(), new Inbox<string>()]
  const parser = createParser({ onEvent: events.add, onComment: comments.add })
  const closed = new Promise((resolve) => response.on('close', resolve))
  response.setEncoding('utf8').on('data', (text) => parser.feed(text))
  // A test may cut the connection on purpose.
  response.on('error', () => {})
  const [opening] = await once(response, 'data')
  return { response, after: Number(/^id: (\d+)\n\n/.exec(opening)?.[1]), events, comments, closed }
}

export interface Subscribed {
  receipt: HeaderMap
  messages: Inbox<IFrame>
  unsubscribe(): Promise<HeaderMap>
}

export interface Stomp {
  client: Client
  socket: WebSocket
  closed: Promise<unknown>
  subscribe(destination: string, headers?: HeaderMap): Promise<Subscribed>
  /** Gives the receipt's headers. */
  send(mutation: string, input: unknown, headers?: HeaderMap): Promise<HeaderMap>
}

export function openSocket(base: string, options?: ClientOptions): WebSocket {
  const socket = new WebSocket(`${base}/stomp`, ['v12.stomp', 'v11.stomp'], options)
  onTestFinished(() => socket.on('error', () => {}).terminate())
  return socket
}

/** Connects the real @stomp/stompjs until the test ends. Throws if the server refuses. */
export async function openStomp(
  base: string,
  config: StompConfig = {},
  options?: ClientOptions,
): Promise<Stomp> {
  const socket = openSocket(base, options)
  const closed = new Promise((resolve) => socket.on('close', resolve))
  const client = new Client({ webSocketFactory: () => socket, reconnectDelay: 0, ...config })
  await new Promise((resolve, reject) => {
    client.onConnect = resolve
    client.onStompError = ({ body }) => reject(new Error(body))
    socket.on('error', reject)
    client.activate()
  })

  let receipts = 0
  function withReceipt(transmit: (headers: HeaderMap) => void): Promise<HeaderMap> {
    const receipt = String(++receipts)
    return new Promise((resolve) => {
      client.watchForReceipt(receipt, ({ headers }) => resolve(headers))
      transmit({ receipt })
    })
  }
  return {
    client,
    socket,
    closed,
    async subscribe(destination, headers) {
      const messages = new Inbox<IFrame>()
      let id = ''
      const receipt = await withReceipt((asking) => {
        id = client.subscribe(destination, messages.add, { ...headers, ...asking }).id
      })
      const unsubscribe = () => withReceipt((asking) => client.unsubscribe(id, asking))
      return { receipt, messages, unsubscribe }
    },
    send: (mutation, input, headers) =>
      withReceipt((asking) =>
        client.publish({
          destination: `/mutations/${mutation}`,
          body: JSON.stringify(input),
          headers: { ...headers, ...asking },
        }),
      ),
  }
}
