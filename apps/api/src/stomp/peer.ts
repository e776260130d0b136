import type { Problem } from '@inturn/client'
import type { Caller, Gateway } from '@inturn/core'
import type { Access } from '../callers/access.ts'
import type { Outlet } from '../events/outlet.ts'
import type { Capacity } from '../limits/capacity.ts'

/** An open WebSocket. */
export interface Link {
  gateway: Gateway
  outlet: Outlet
  capacity: Capacity
  /** Calls the app's `authenticate` with the headers of CONNECT and those of the handshake. */
  authenticate(headers: Map<string, string>): Promise<Caller>
  problemFor(error: unknown): Problem
}

/** A client whose CONNECT was accepted. */
export interface Peer extends Link {
  /** As of the latest check. */
  caller: Caller
  /** Whether the credentials still name that caller. */
  access: Access
}
