import { EventEmitter, once } from 'node:events'
import type { Cluster, Redis } from 'ioredis'
import type postgres from 'postgres'
import { afterAll, beforeAll, beforeEach, onTestFinished, TestRunner } from 'vitest'
import { createHttp, type Http } from './http.ts'
import {
  type Env,
  formatLogs,
  type LogLine,
  type LogPattern,
  matches,
  type Service,
  startService,
} from './service.ts'
import { chooseStores, type StoreChoice, type SystemStores } from './system-stores.ts'

export interface SystemOptions extends StoreChoice {
  /** The app module, from the root of the checkout. */
  app: string
  apis?: number
  workers?: number
  leaseMs?: number
  concurrency?: number
  /** For the APIs and workers only: the migration and the test's own clients go round a proxy. */
  env?: Env
}

export interface Api extends Service {
  url: string
  /** Reaches this process alone. */
  http: Http
}

/** Its HTTP calls take turns among the running APIs. */
export interface System extends Http, AsyncDisposable {
  stores: SystemStores
  sql: postgres.Sql
  redis: Redis | Cluster
  /** Every one that became ready, ended or not. */
  apis: Api[]
  workers: Service[]
  startApi(env?: Env): Promise<Api>
  startWorker(env?: Env): Promise<Service>
  /** The lines of all processes so far, each with its `pid`. */
  logs(pattern?: LogPattern): LogLine[]
  /** The first such line from any process, past or future. */
  waitForLog(pattern: LogPattern): Promise<LogLine>
  stop(): Promise<void>
}

/** Migrates a database, then runs real API and worker processes on it. Use with `await using`. */
export async function startSystem(options: SystemOptions): Promise<System> {
  const { apis = 2, workers = 3, leaseMs, concurrency } = options
  const stores = await chooseStores(options)
  const app = stores.moduleFor(options.app)
  const settings = { PORT: 0, INTURN_LEASE_MS: leaseMs, INTURN_CONCURRENCY: concurrency }
  const services: Service[] = []
  const logs: LogLine[] = []
  const changes = new EventEmitter().setMaxListeners(0)
  let isStopped = false

  function start(role: string, env?: Env): Service {
    if (isStopped) throw new Error('The system has stopped.')
    const allEnv = { ...stores.env, ...settings, ...env }
    const service = startService([role, app], allEnv, (line) => {
      logs.push(line)
      changes.emit('change')
    })
    services.push(service)
    return service
  }

  async function stop(): Promise<void> {
    isStopped = true
    await Promise.all(services.map((service) => service.kill()))
    system.redis.disconnect()
    await system.sql.end({ timeout: 0 })
  }

  const system: System = {
    ...createHttp(() => system.apis.filter((api) => api.isRunning()).map((api) => api.url)),
    stores,
    sql: stores.openSql(),
    redis: stores.openRedis(),
    apis: [],
    workers: [],
    async startApi(env) {
      const service = start('api', { ...options.env, ...env })
      const url = String((await service.waitForLog('listening')).url)
      const api = { ...service, url, http: createHttp(() => [url]) }
      system.apis.push(api)
      return api
    },
    async startWorker(env) {
      const worker = start('worker', { ...options.env, ...env })
      await worker.waitForLog('ready')
      system.workers.push(worker)
      return worker
    },
    logs: (pattern = {}) => logs.filter((line) => matches(line, pattern)),
    async waitForLog(pattern) {
      for (let next = 0; ; next++) {
        if (next === logs.length) await once(changes, 'change')
        if (matches(logs[next], pattern)) return logs[next]
      }
    },
    stop,
    [Symbol.asyncDispose]: stop,
  }

  // A test that times out never leaves its `await using`, and its processes would outlive the run.
  if (TestRunner.getCurrentTest()) onTestFinished(stop)

  try {
    const migration = start('migrate')
    const { code } = await migration.exited
    if (code !== 0) throw new Error(`\`inturn migrate\` failed:\n${formatLogs(migration.logs)}`)
    await Promise.all([
      ...Array.from({ length: apis }, () => system.startApi()),
      ...Array.from({ length: workers }, () => system.startWorker()),
    ])
  } catch (error) {
    await stop()
    throw error
  }
  return system
}

/** One system for all tests of a file or a `describe`. A test that fails prints its last logs. */
export function shareSystem(options: SystemOptions): System {
  const system = {} as System
  beforeAll(async () => void Object.assign(system, await startSystem(options)))
  beforeEach(({ onTestFailed }) => {
    const before = system.logs().length
    onTestFailed(() => console.error(formatLogs(system.logs().slice(before).slice(-40))))
  })
  afterAll(() => system.stop?.())
  return system
}
