import { Pool } from 'undici'
import type { Client, Setup } from '../contenders/contender.ts'

export const path = '/mutations/withdraw'

/** A kept-alive connection per client. undici, since Node's own client costs more than a server. */
export function httpClient(setup: Setup, countKept: () => Promise<number>): Client {
  const pool = new Pool(`http://127.0.0.1:${setup.httpPort}`, { connections: setup.clients })
  const headers = { 'content-type': 'application/json' }
  const outcome = async () => ({ status: 'accepted' }) as const
  return {
    async submit(job) {
      const reply = await pool.request({ method: 'POST', path, headers, body: JSON.stringify(job) })
      const text = await reply.body.text()
      if (reply.statusCode !== 202) throw new Error(`POST gave ${reply.statusCode}: ${text}`)
      return { outcome }
    },
    countKept,
    close: () => pool.close(),
  }
}

/** With Node's backlog of 511, some of the clients would wait a second to connect. */
export function addressOf({ httpPort, clients }: Setup) {
  return { host: '127.0.0.1', port: httpPort, backlog: 2 * clients }
}
