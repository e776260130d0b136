import type { Problem } from '@inturn/client'
import type { Caller, Gateway } from '@inturn/core'
import type { AccessMonitor } from '../callers/access.ts'
import type { ConnectionWriter } from '../events/connection-writer.ts'
import type { Capacity } from '../limits/capacity.ts'

/** What the code for a connection needs once its WebSocket is open. */
export interface SocketContext {
  gateway: Gateway
  writer: ConnectionWriter
  capacity: Capacity
  /** Calls the app's `authenticate` with the headers of CONNECT and those of the handshake. */
  authenticate(headers: Map<string, string>): Promise<Caller>
  problemFor(error: unknown): Problem
}

/** What that code also needs once the client's CONNECT has been accepted. */
export interface SessionContext extends SocketContext {
  /** The caller that the latest access check returned. */
  caller: Caller
  /** Checks regularly that the credentials still identify that caller. */
  access: AccessMonitor
}
