import { mkdir, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import { findProgram } from '../programs/find-program.ts'
import type { Executable, Program } from '../programs/program.ts'
import { freePort } from './free-port.ts'
import { launchServer, type Store, stopLeftover } from './server.ts'

export const redisProgram: Program = {
  id: 'redis',
  title: 'Redis or Valkey',
  commands: ['redis-server', 'valkey-server'],
  minVersion: '6.2',
  packages: {
    // The server's executable is a link into redis-tools.
    debian: { patterns: ['redis-server', 'redis-tools'], install: 'redis-server' },
    conda: 'redis-server',
    brew: 'redis',
    dnf: 'valkey',
    apk: 'redis',
    pacman: 'valkey',
  },
}

export interface RedisOptions {
  directory: string
  port?: number
  /** More arguments for the server, such as `['--appendonly', 'yes']`. */
  args?: string[]
  password?: string
  executable?: Executable
}

/** Starts a Redis on loopback. It comes back empty after a restart, unless `args` say otherwise. */
export async function startRedis(options: RedisOptions): Promise<Store> {
  const { args = [], password } = options
  const directory = resolve(options.directory)
  const executable = options.executable ?? (await findProgram(redisProgram))
  await mkdir(directory, { recursive: true })
  await stopLeftover(directory)
  const port = options.port ?? (await freePort())

  // Settings go in a file, because any user of the machine could read a password on a command line.
  const config = join(directory, 'redis.conf')
  const lines = ['bind 127.0.0.1', `port ${port}`, `dir ${JSON.stringify(directory)}`, 'save ""']
  if (password) lines.push(`requirepass ${JSON.stringify(password)}`)
  await writeFile(config, `${lines.join('\n')}\n`, { mode: 0o600 })

  const server = await launchServer({
    title: 'Redis',
    executable,
    args: [config, ...args],
    directory,
  })
  const credentials = password ? `:${encodeURIComponent(password)}@` : ''
  return { ...server, port, directory, url: `redis://${credentials}127.0.0.1:${port}` }
}
