import { lookup } from 'node:dns/promises'
import { BlockList } from 'node:net'
import { type App, StartError } from '@inturn/core'

const loopback = new BlockList()
loopback.addSubnet('127.0.0.0', 8)
loopback.addAddress('::1', 'ipv6')

/**
 * Throws if an app without `authenticate` would be reachable from other machines, unless it has set
 * `anonymous`.
 */
export async function assertMayListen(app: App, host: string): Promise<void> {
  if (app.authenticate || app.anonymous) return
  const addresses = await lookup(host, { all: true })
  if (addresses.every(({ address, family }) => loopback.check(address, `ipv${family as 4 | 6}`))) {
    return
  }
  throw new StartError(
    `HOST is ${host}, and the app has no authenticate, so anyone who can reach this machine could run its mutations. Add \`authenticate\` to defineApp({ … }), or add \`anonymous: true\` there to serve everyone.`,
  )
}
