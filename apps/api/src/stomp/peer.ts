import type { IncomingHttpHeaders } from 'node:http'
import type { Problem } from '#client'
import type { Caller, Gateway } from '#core'
import type { Access } from '../callers/access.ts'
import type { Outlet } from '../events/outlet.ts'

/** An open WebSocket. */
export interface Link {
  gateway: Gateway
  outlet: Outlet
  handshake: IncomingHttpHeaders
  problemFor(error: unknown): Problem
}

/** A client whose CONNECT was accepted. */
export interface Peer extends Link {
  /** As of the latest check. */
  caller: Caller
  /** Whether the credentials still name that caller. */
  access: Access
}
