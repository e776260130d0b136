import { Client, type IMessage } from '@stomp/stompjs'
import type { InputOf } from 'inturn/client'
import { evolve, type Room, type RoomEvent } from '../room.ts'
import { dinerHeaders, randomId } from './diner.ts'
import { alreadySo, explainOutcome, explainProblem, type Mutations } from './words.ts'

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
  refused(words: string): void
  missing(): void
}

export type Send = <Name extends keyof Mutations>(
  mutation: Name,
  input: Omit<InputOf<Mutations[Name]>, 'roomId'>,
) => void

interface Click {
  mutation: keyof Mutations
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
      listener.connected(true)
    },
    onWebSocketClose: () => listener.connected(false),
  })

  /** Only when there is none. After a reconnect, the missed events are enough. */
  async function readSnapshot(): Promise<void> {
    if (snapshot) return
    try {
      const signal = AbortSignal.timeout(heartbeatMs)
      const response = await fetch(`/rooms/${roomId}/state`, { headers, signal })
      if (response.ok) snapshot = (await response.json()) as Snapshot
      if (response.status === 404) {
        listener.missing()
        await stomp.deactivate()
      }
    } catch {
      // The next connection tries again.
    }
    if (snapshot) listener.changed(snapshot)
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
    if (answer.error && answer.error.code === alreadySo[click.mutation]) return
    const words = headers.problem
      ? explainProblem(answer.detail, answer.errors)
      : explainOutcome(answer)
    if (words) listener.refused(words)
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
  return (mutation, input) => {
    const body = JSON.stringify({ ...input, roomId })
    unanswered.push({ mutation, body, idempotencyKey: randomId() })
    if (unanswered.length === 1) sendFirst()
  }
}
