import { once } from 'node:events'
import { rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { listenError, readSettings, type Settings, stopRequested } from '@inturn/core'
import type { Store } from '@inturn/servers'
import { LocalError, startPostgres, startRedis } from '@inturn/servers'
import { banner, type PrivateStores } from './banner.ts'
import { Child } from './child.ts'
import { claimStateFolder, type StateFolder } from './state-folder.ts'
import { type Service, superviseApp } from './supervisor.ts'

const workerCount = 2
const pageTimeoutMs = 5_000
/** A reload waits for running jobs, so `dev` gives them less time than a deployment does. */
const defaultDrainMs = 3_000

/**
 * Runs `inturn dev`: starts any store that is not configured, migrates, and runs the API and the
 * workers until the process is told to stop. This process never loads the app, so that it holds no
 * old code after a reload.
 */
export async function runDev(
  modulePath: string | undefined,
  { hint }: { hint?: string } = {},
): Promise<void> {
  const inspector = new Child({ kind: 'inspector', modulePath, env: process.env })
  const app = await inspector.loaded.finally(() => inspector.stop())
  const given = readSettings(app.env)
  const folder = await claimStateFolder()
  const stores: PrivateStores = {}
  const envFile = join(folder.path, 'env')
  try {
    await checkPorts(given)
    await startMissingStores(stores, app, given, folder)
    const added = {
      ...(stores.postgres && { DATABASE_URL: stores.postgres.url }),
      ...(stores.redis && { REDIS_URL: stores.redis.url }),
      INTURN_NAMESPACE: given.namespace,
      INTURN_ADMIN_TOKEN: given.adminToken ?? folder.secrets.adminToken,
    }
    const lines = Object.entries(added).map(([name, value]) => `${name}=${value}\n`)
    await writeFile(envFile, lines.join(''), { mode: 0o600 })

    const env = {
      ...process.env,
      INTURN_LOG_LEVEL: app.env.INTURN_LOG_LEVEL?.trim() || 'warn',
      INTURN_DRAIN_MS: app.env.INTURN_DRAIN_MS?.trim() || String(defaultDrainMs),
      ...added,
    }
    const services: Service[] = [
      { kind: 'api', env: { ...env } },
      ...workerPorts(given).map(
        (port): Service => ({ kind: 'worker', env: { ...env, INTURN_WORKER_PORT: port } }),
      ),
    ]

    // Before this point, a signal simply ends the process, and the stores then stop by themselves.
    const stop = stopRequested(['SIGINT', 'SIGTERM', 'SIGHUP'])
    const stopping = new AbortController()
    const running = superviseApp({
      modulePath,
      services,
      stateFolder: folder.path,
      drainMs: Number(env.INTURN_DRAIN_MS),
      stopped: stopping.signal,
      async onStarted(processes) {
        const hasPage = await servesPage(processes[0]?.url)
        const adminToken = added.INTURN_ADMIN_TOKEN
        console.log(banner({ processes, stores, adminToken, hint, hasPage, hasDocs: given.docs }))
      },
    })
    // The services stop before the stores, because workers need the stores while they drain.
    await Promise.race([stop, running, rejectWhenStoreExits(stores)]).finally(() => {
      stopping.abort()
      return running
    })
  } finally {
    await Promise.all([stores.postgres?.stop(), stores.redis?.stop()])
    await rm(envFile, { force: true })
    await folder.release()
  }
}

/** Fills `stores` as it goes, so that the caller can stop the first if the second fails. */
async function startMissingStores(
  stores: PrivateStores,
  { hasDatabase, hasRedis }: { hasDatabase: boolean; hasRedis: boolean },
  { databaseUrl, redisUrl }: Settings,
  { path, secrets }: StateFolder,
): Promise<void> {
  if (!hasRedis && !redisUrl) {
    stores.redis = await startRedis({ directory: join(path, 'redis'), password: secrets.redis })
  }
  if (!hasDatabase && !databaseUrl) {
    const directory = join(path, 'postgres')
    stores.postgres = await startPostgres({ directory, password: secrets.postgres })
  }
}

/** Gives the workers consecutive ports. Port 0 stays 0, which lets the system choose. */
function workerPorts({ workerPort }: Settings): (string | undefined)[] {
  return Array.from({ length: workerCount }, (_, index) =>
    workerPort === undefined ? undefined : String(workerPort && workerPort + index),
  )
}

/**
 * Checks the ports before any download or migration, because a busy port is the likeliest failure.
 */
async function checkPorts(settings: Settings): Promise<void> {
  const { host } = settings
  const check = async (setting: string, port: number) => {
    const server = createServer().listen(port, host)
    await once(server, 'listening').catch((error: unknown) => {
      throw listenError(error, setting, host, port)
    })
    await once(server.close(), 'close')
  }
  await check('PORT', settings.port)
  for (const port of workerPorts(settings)) {
    if (port) await check('INTURN_WORKER_PORT', Number(port))
  }
}

async function servesPage(api: string | undefined): Promise<boolean> {
  const signal = AbortSignal.timeout(pageTimeoutMs)
  const request = { method: 'HEAD', redirect: 'manual', signal } as const
  const reply = await fetch(`${api}/`, request).catch(() => undefined)
  return reply?.ok === true && /^text\/html/.test(reply.headers.get('content-type') ?? '')
}

async function rejectWhenStoreExits(stores: PrivateStores): Promise<never> {
  const ends = Object.values(stores).map((store: Store) => store.exited.then(() => store))
  const log = join((await Promise.race(ends)).directory, 'server.log')
  throw new LocalError(`A private store has stopped. See ${log}, and start again.`)
}
