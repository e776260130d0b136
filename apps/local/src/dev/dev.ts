import { once } from 'node:events'
import { rm, writeFile } from 'node:fs/promises'
import { createServer } from 'node:net'
import { join } from 'node:path'
import {
  type AppModule,
  chooseDatabase,
  chooseRedis,
  createServiceLogger,
  listenError,
  loadAppModule,
  migrate,
  readSettings,
  type Settings,
  stopRequested,
} from '@inturn/core'
import type { Store } from '@inturn/servers'
import { LocalError, startPostgres, startRedis } from '@inturn/servers'
import { banner, type PrivateStores } from './banner.ts'
import { type Service, superviseService } from './service.ts'
import { claimStateFolder, type StateFolder } from './state-folder.ts'

const workerCount = 2
const pageTimeoutMs = 5_000

/**
 * Runs `inturn dev`: starts any store that is not configured, migrates, and runs the API and the
 * workers until the process is told to stop.
 */
export async function runDev(
  modulePath: string | undefined,
  { hint }: { hint?: string } = {},
): Promise<void> {
  const module = await loadAppModule(modulePath)
  const given = readSettings()
  const folder = await claimStateFolder()
  const stores: PrivateStores = {}
  const services: Service[] = []
  const envFile = join(folder.path, 'env')
  try {
    await checkPorts(given)
    await startMissingStores(stores, module, given, folder)
    const added = {
      ...(stores.postgres && { DATABASE_URL: stores.postgres.url }),
      ...(stores.redis && { REDIS_URL: stores.redis.url }),
      INTURN_NAMESPACE: given.namespace,
      INTURN_ADMIN_TOKEN: given.adminToken ?? folder.secrets.adminToken,
    }
    const lines = Object.entries(added).map(([name, value]) => `${name}=${value}\n`)
    await writeFile(envFile, lines.join(''), { mode: 0o600 })

    const env = { INTURN_LOG_LEVEL: 'warn', ...process.env, ...added }
    const settings = readSettings(env)
    await chooseRedis(module, settings, createServiceLogger('dev', settings))
    await migrate({ app: module.app, database: chooseDatabase(module, settings) })

    // Before this point, a signal simply ends the process, and the stores then stop by themselves.
    const stop = stopRequested(['SIGINT', 'SIGTERM', 'SIGHUP'])
    services.push(superviseService('api', module.path, env))
    for (const port of workerPorts(settings)) {
      services.push(superviseService('worker', module.path, { ...env, INTURN_WORKER_PORT: port }))
    }
    const running = Promise.all(services.map((service) => service.ready)).then(
      async (processes) => {
        const hasPage = await servesPage(processes[0]?.url)
        const adminToken = added.INTURN_ADMIN_TOKEN
        console.log(
          banner({ processes, stores, adminToken, hint, hasPage, hasDocs: settings.docs }),
        )
        return rejectWhenStoreExits(stores)
      },
    )
    await Promise.race([stop, running])
  } finally {
    // Stop the services first, because workers need the stores while they drain.
    await Promise.all(services.map((service) => service.stop()))
    await Promise.all([stores.postgres?.stop(), stores.redis?.stop()])
    await rm(envFile, { force: true })
    await folder.release()
  }
}

/** Fills `stores` as it goes, so that the caller can stop the first if the second fails. */
async function startMissingStores(
  stores: PrivateStores,
  { connections }: AppModule,
  { databaseUrl, redisUrl }: Settings,
  { path, secrets }: StateFolder,
): Promise<void> {
  if (!connections.redis && !redisUrl) {
    stores.redis = await startRedis({ directory: join(path, 'redis'), password: secrets.redis })
  }
  if (!connections.database && !databaseUrl) {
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
