import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync } from 'node:fs'
import { chown, mkdir, open, rename, rm, writeFile } from 'node:fs/promises'
import { join, resolve } from 'node:path'
import type { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { findProgram } from '../programs/find-program.ts'
import { type Account, type Executable, LocalError, type Program } from '../programs/program.ts'
import { run } from '../programs/run.ts'
import { siblingExecutable } from '../programs/search.ts'
import { freePort } from './free-port.ts'
import { launchServer, type Server, type Store, serverEnv, stopLeftover } from './server.ts'

const orphanedBackendsTimeoutMs = 30_000

export const postgresProgram: Program = {
  id: 'postgres',
  title: 'Postgres',
  commands: ['postgres'],
  companions: ['initdb'],
  folders: [
    '/usr/lib/postgresql/*/bin',
    '/usr/pgsql-*/bin',
    '/usr/libexec/postgresql*',
    '/opt/homebrew/opt/postgresql*/bin',
    '/usr/local/opt/postgresql*/bin',
    '/Applications/Postgres.app/Contents/Versions/*/bin',
  ],
  minVersion: '14',
  packages: {
    debian: { patterns: ['postgresql-[0-9]+'], install: 'postgresql' },
    conda: 'postgresql',
    brew: 'postgresql@17',
    dnf: 'postgresql-server',
    apk: 'postgresql',
    pacman: 'postgresql',
  },
}

export interface PostgresOptions {
  directory: string
  port?: number
  /** Server settings, such as `{ max_connections: 20 }`. */
  settings?: Record<string, string | number | boolean>
  /**
   * The password is set when the directory is first used. Without one, all local clients are
   * trusted.
   */
  password?: string
  executable?: Executable
}

interface Cluster {
  executable: Executable
  account: Account | undefined
  directory: string
  descriptor: number
  /** A path to the directory that the account is allowed to follow. */
  accessPath: string
}

/** Starts a Postgres on loopback, with the data that the directory already holds, if any. */
export async function startPostgres(options: PostgresOptions): Promise<Store> {
  const directory = resolve(options.directory)
  const account = await postgresAccount()
  const executable = options.executable ?? (await findProgram(postgresProgram, { account }))
  await mkdir(directory, { recursive: true })
  if (account) await chown(directory, account.uid, account.gid)

  await stopLeftover(directory)
  // No server is running here now, but Postgres would mistake a reused or zombie pid for one.
  await rm(join(directory, 'data/postmaster.pid'), { force: true })

  const handle = await open(directory)
  try {
    // An inherited descriptor lets the account bypass parent folders that it cannot enter, such as
    // /root.
    const accessPath = account && process.platform === 'linux' ? '/proc/self/fd/3' : directory
    const cluster = { executable, account, directory, descriptor: handle.fd, accessPath }
    if (!existsSync(join(directory, 'data'))) await initialize(cluster, options)
    const port = options.port ?? (await freePort())
    const server = await launch(cluster, { port, ...options.settings })
    const user = options.password ? `postgres:${encodeURIComponent(options.password)}` : 'postgres'
    return { ...server, port, directory, url: `postgres://${user}@127.0.0.1:${port}/postgres` }
  } finally {
    await handle.close()
  }
}

/**
 * Returns the account `nobody` if this process is root, because Postgres refuses to run as root.
 */
async function postgresAccount(): Promise<Account | undefined> {
  if (process.getuid?.() !== 0) return undefined
  const id = async (flag: string) => Number((await run('id', [flag, 'nobody'])).stdout)
  return { uid: await id('-u'), gid: await id('-g') }
}

/**
 * Creates the cluster under a temporary name, so that an interrupted run leaves no partial cluster.
 */
async function initialize(
  cluster: Cluster,
  { password, settings }: PostgresOptions,
): Promise<void> {
  const { executable, account, directory, accessPath } = cluster
  const draft = `draft-${process.pid}`
  const passwordFile = join(directory, 'password')
  const locale = process.platform === 'linux' ? 'C.UTF-8' : 'en_US.UTF-8'
  const args = ['-D', join(accessPath, draft), '-U', 'postgres', '-E', 'UTF8', '--locale', locale]
  if (settings?.fsync === false) args.push('--no-sync')
  try {
    if (password) {
      await writeFile(passwordFile, password, { mode: 0o600 })
      if (account) await chown(passwordFile, account.uid, account.gid)
      args.push('--auth', 'scram-sha-256', '--pwfile', join(accessPath, 'password'))
    } else {
      args.push('--auth', 'trust')
    }
    const initdb = spawn(siblingExecutable(executable, 'initdb'), args, {
      ...account,
      cwd: '/',
      env: serverEnv(executable),
      stdio: ['ignore', 'ignore', 'pipe', cluster.descriptor],
    })
    const [stderr, [code]] = await Promise.all([
      text(initdb.stderr as Readable),
      once(initdb, 'exit'),
    ])
    if (code !== 0) {
      throw new LocalError(`initdb failed in ${directory}: ${stderr.trim().replaceAll('\n', ' ')}`)
    }
    await rename(join(directory, draft), join(directory, 'data'))
  } finally {
    await rm(passwordFile, { force: true })
    await rm(join(directory, draft), { recursive: true, force: true })
  }
}

async function launch(cluster: Cluster, settings: PostgresOptions['settings']): Promise<Server> {
  const args = Object.entries({
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    max_connections: 300,
    lc_messages: 'C',
    ...settings,
  }).flatMap(([name, value]) => ['-c', `${name}=${value}`])
  args.unshift('-D', join(cluster.accessPath, 'data'))

  const deadline = Date.now() + orphanedBackendsTimeoutMs
  for (;;) {
    try {
      return await launchServer({ ...cluster, title: 'Postgres', args })
    } catch (error) {
      // The backends of a killed server hold its shared memory until they notice that it has gone.
      if (!/pre-existing shared memory/.test(String(error)) || Date.now() > deadline) throw error
      await sleep(100)
    }
  }
}
