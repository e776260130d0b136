import { Client, type IMessage } from '@stomp/stompjs'
import type { InputOf } from 'inturn/client'
import { evolve, type Room, type RoomEvent, reportEveryMs, roomIdPattern } from '../room.ts'
import { dinerHeaders, randomId } from './diner.ts'
import { alreadySo, explainProblem, type Mutations, type Refusal, wentWrong } from './words.ts'

const retryMs = 1_000
const heartbeatMs = 10_000

/** What `/rooms/{id}/state` answers. */
export interface Snapshot {
  room: Room
  /** The last event that `room` includes. */
  after: number
  you: string
}

export interface Listener {
  changed(snapshot: Snapshot): void
  connected(isLive: boolean): void
  /** Something that this page sent was turned down. */
  refused(refusal: Refusal | string): void
  /** The clicks that have no answer yet. */
  waiting(clicks: readonly Click[]): void
  unreachable(): void
  missing(): void
}

export type Send = <Name extends keyof Mutations>(
  mutation: Name,
  input: Omit<InputOf<Mutations[Name]>, 'roomId'>,
) => void

export interface Click {
  mutation: keyof Mutations
  /** The item that it takes or puts back, if any. */
  item: number | undefined
  body: string
  idempotencyKey: string
}

/** Keeps a copy of a room up to date through any number of reconnects, and sends changes to it. */
export function connectToRoom(roomId: string, listener: Listener): Send {
  const headers = dinerHeaders()
  /**
   * The first is sent until it is answered, and is still applied once. The others wait, or they
   * could overtake it during an outage.
   */
  const unanswered: Click[] = []
  let snapshot: Snapshot | undefined

  const stomp = new Client({
    brokerURL: `${location.origin.replace('http', 'ws')}/stomp`,
    connectHeaders: headers,
    reconnectDelay: retryMs,
    connectionTimeout: heartbeatMs,
    heartbeatIncoming: heartbeatMs,
    heartbeatOutgoing: heartbeatMs,
    // A browser takes minutes to close a socket whose other end is gone.
    discardWebsocketOnCommFailure: true,
    beforeConnect: readSnapshot,
    onConnect() {
      if (!snapshot) return stomp.forceDisconnect()
      stomp.subscribe('/user/jobs', onAnswer)
      stomp.subscribe(`/keys/room:${roomId}`, onEvent, { after: String(snapshot.after) })
      sendFirst()
      reportPresence()
      listener.connected(true)
    },
    onWebSocketClose: () => listener.connected(false),
  })

  /** Only when there is none. After a reconnect, the missed events are enough. */
  async function readSnapshot(): Promise<void> {
    if (snapshot) return
    if (!roomIdPattern.test(roomId)) return await giveUp()
    try {
      const signal = AbortSignal.timeout(heartbeatMs)
      const response = await fetch(`/rooms/${roomId}/state`, { headers, signal })
      if (response.ok) snapshot = (await response.json()) as Snapshot
      if (response.status === 404) return await giveUp()
    } catch {
      // The next connection tries again.
    }
    if (snapshot) listener.changed(snapshot)
    else listener.unreachable()
  }

  async function giveUp(): Promise<void> {
    listener.missing()
    await stomp.deactivate()
  }

  /** This goes over HTTP, apart from the clicks, because it needs neither an order nor an answer. */
  function reportPresence(): void {
    if (!snapshot || snapshot.room.settled || snapshot.room.members.length === 0) return
    fetch('/mutations/markPresent', {
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json' },
      body: JSON.stringify({ roomId }),
      signal: AbortSignal.timeout(reportEveryMs),
    }).catch(() => {
      // The next report takes its place.
    })
  }

  function onEvent({ headers, body }: IMessage): void {
    if (!snapshot || headers.problem) {
      // A problem ended the subscription, perhaps because the missed events are no longer kept.
      snapshot = undefined
      stomp.forceDisconnect()
      return
    }
    evolve(snapshot.room, { type: headers['event-type'], data: JSON.parse(body) } as RoomEvent)
    snapshot.after = Number(headers['event-id'])
    listener.changed(snapshot)
  }

  function onAnswer({ headers, body }: IMessage): void {
    const [click] = unanswered
    if (!click || click.idempotencyKey !== headers['idempotency-key']) return
    const answer = JSON.parse(body)
    if (headers.problem && answer.status >= 500) {
      // The job may exist or not. Sending it again is right either way.
      stomp.forceDisconnect()
      return
    }
    unanswered.shift()
    sendFirst()
    listener.waiting(unanswered)
    if (headers.problem) listener.refused(explainProblem(answer.errors))
    else if (answer.status === 'rejected') {
      if (answer.error.code !== alreadySo[click.mutation]) listener.refused(answer.error)
    } else if (answer.status !== 'committed') listener.refused(wentWrong)
  }

  function sendFirst(): void {
    const [click] = unanswered
    if (!click || !stomp.connected) return
    stomp.publish({
      destination: `/mutations/${click.mutation}`,
      headers: { 'idempotency-key': click.idempotencyKey },
      body: click.body,
    })
  }

  stomp.activate()
  setInterval(reportPresence, reportEveryMs)
  // A phone stops the timers of a page that is out of sight.
  document.addEventListener('visibilitychange', () => document.hidden || reportPresence())

  return (mutation, input) => {
    const body = JSON.stringify({ ...input, roomId })
    const { item } = input as { item?: number }
    // People press again when nothing seems to happen. They mean the click that is still waiting.
    const previous = unanswered.filter((click) => click.item === item).at(-1)
    if (previous?.mutation === mutation && previous.body === body) return
    unanswered.push({ mutation, item, body, idempotencyKey: randomId() })
    listener.waiting(unanswered)
    if (unanswered.length === 1) sendFirst()
  }
}
