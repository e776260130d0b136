import { randomUUID } from 'node:crypto'
import { mkdir, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import type { Program } from '@inturn/servers'
import { findProgram, freePort, launchServer, startPostgres, startRedis } from '@inturn/servers'
import type { StartStores } from '@inturn/test-support/global-setup'

const pgBouncerProgram: Program = {
  id: 'pgbouncer',
  title: 'PgBouncer',
  commands: ['pgbouncer'],
  folders: ['/usr/sbin'],
  // The first that can log in to Postgres with SCRAM.
  minVersion: '1.11',
  packages: {
    debian: { patterns: ['pgbouncer'], install: 'pgbouncer' },
    brew: 'pgbouncer',
    dnf: 'pgbouncer',
    apk: 'pgbouncer',
    pacman: 'pgbouncer',
  },
}

export const startPooledStores: StartStores = async (folder, keep) => {
  const executable = await findProgram(pgBouncerProgram)
  const redis = keep(await startRedis({ directory: join(folder, 'redis') }))
  // Only PgBouncer is given the password, so nothing can go round it.
  const password = randomUUID()
  const postgres = keep(await startPostgres({ directory: join(folder, 'postgres'), password }))

  const directory = join(folder, 'pgbouncer')
  const config = join(directory, 'pgbouncer.ini')
  const port = await freePort()
  const lines = [
    '[databases]',
    `* = host=127.0.0.1 port=${postgres.port} user=postgres password=${password}`,
    '[pgbouncer]',
    'listen_addr = 127.0.0.1',
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'admin_users = postgres',
    'pool_mode = transaction',
    'default_pool_size = 20',
    'max_client_conn = 500',
    // Whatever is left on a connection is then lost every time, and not only by bad luck.
    'server_reset_query_always = 1',
    // Each system has its own database, whose idle pool would use up Postgres's connections.
    'server_idle_timeout = 10',
    // It refuses to stay root, and changes user once it has read this file.
    ...(process.getuid?.() === 0 ? ['user = nobody'] : []),
  ]
  await mkdir(directory)
  await writeFile(config, `${lines.join('\n')}\n`, { mode: 0o600 })
  const readyLine = /process up/
  keep(await launchServer({ title: 'PgBouncer', executable, args: [config], directory, readyLine }))

  const postgresUrl = `postgres://postgres@127.0.0.1:${port}/postgres?prepare=false`
  return { postgresUrl, redisUrl: redis.url }
}
