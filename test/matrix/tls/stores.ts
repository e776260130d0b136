import { randomUUID } from 'node:crypto'
import { chown, readFile, stat, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Store } from '@inturn/servers'
import { freePort, startPostgres, startRedis } from '@inturn/servers'
import type { StartStores } from '@inturn/test-support/global-setup'
import { type Certificates, issueCertificates } from './certificates.ts'

// With every character that a URL must escape.
const newPassword = () => `@:/?#%${randomUUID()}`

/** Neither store accepts a connection without TLS, or without its password. */
export const startTlsStores: StartStores = async (folder, keep) => {
  const certificates = await issueCertificates(join(folder, 'certificates'))
  const redis = keep(await startTlsRedis(join(folder, 'redis'), certificates))
  const postgres = keep(await startTlsPostgres(join(folder, 'postgres'), certificates))
  // Test files run in processes that start after this, as do their APIs and workers.
  process.env.NODE_EXTRA_CA_CERTS = certificates.authority
  process.env.NODE_EXTRA_CA_CERTS = certificates.authority
  const rootCertificate = encodeURIComponent(certificates.authority)
  return {
    postgresUrl: `${postgres.url}?sslmode=verify-full&sslrootcert=${rootCertificate}`,
    redisUrl: redis.url.replace('redis:', 'rediss:'),
  }
}

async function startTlsRedis(directory: string, certificates: Certificates): Promise<Store> {
  const port = await freePort()
  const args = [
    ...['--port', '0', '--tls-port', String(port), '--tls-auth-clients', 'no'],
    ...['--tls-cert-file', certificates.certificate, '--tls-key-file', certificates.key],
  ]
  return startRedis({ directory, port, args, password: newPassword() })
}

async function startTlsPostgres(directory: string, certificates: Certificates): Promise<Store> {
  const password = newPassword()
  // The first start makes the data folder, where Postgres looks for these files.
  await (await startPostgres({ directory, password })).stop()
  const data = join(directory, 'data')
  const owner = await stat(data)
  const files = {
    'server.crt': await readFile(certificates.certificate),
    'server.key': await readFile(certificates.key),
    'pg_hba.conf': 'hostssl all all 127.0.0.1/32 scram-sha-256\n',
  }
  for (const [name, content] of Object.entries(files)) {
    await writeFile(join(data, name), content, { mode: 0o600 })
    await chown(join(data, name), owner.uid, owner.gid)
  }
  return startPostgres({ directory, password, settings: { ssl: 'on' } })
}
