import type { IncomingHttpHeaders } from 'node:http'
import { ProblemError } from '@inturn/client'
import type { App } from '@inturn/core'

const credentialHeaders = ['authorization', 'cookie', 'login', 'passcode']

/**
 * Gives the headers for `authenticate`. A proxy cannot see a CONNECT frame, so it cannot strip a header
 * that the app takes as the proxy's word. A frame may therefore add only credentials and the headers
 * that the app lists, and it replaces nothing of the handshake.
 */
export function headersToAuthenticate(
  app: App,
  handshake: IncomingHttpHeaders,
  connect: ReadonlyMap<string, string>,
): IncomingHttpHeaders {
  const listed = [...credentialHeaders, ...(app.connectHeaders ?? [])]
  const allowed = new Set(listed.map((name) => name.toLowerCase()))
  const headers = { ...handshake }
  for (const [name, value] of connect) {
    if (name in headers) continue
    // To leave it out in silence would make a client that relies on it someone else, such as a guest.
    const get = (): never => {
      throw new ProblemError(
        'unauthenticated',
        `The header ${name} is not taken from CONNECT. Send it with the handshake, or list it in defineApp({ connectHeaders }).`,
      )
    }
    if (allowed.has(name)) headers[name] = value
    else Object.defineProperty(headers, name, { get })
  }
  return headers
}
