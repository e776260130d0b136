// The entry point of the processes that `inturn dev` starts. Each loads the app, and then waits for
// commands, so that none serves before all are known to have loaded the same code.

import { on } from 'node:events'
import { resolve } from 'node:path'
import {
  type App,
  type AppModule,
  chooseDatabase,
  chooseRedis,
  loadAppModule,
  oneLine,
  readSettings,
  runToExit,
  staticSchedulesOf,
} from '@inturn/core'
import { closePool, type DatabaseSource, openAppPool, resetDeclarations } from '@inturn/db'
import { type FileVersion, trackImports, versionOf } from './imports.ts'
import { migrateWithEdits, migrationFiles } from './migrations.ts'

/** A process of the kind `inspector` only loads the app. */
export type ChildKind = 'api' | 'worker' | 'inspector'

export type Command = { inturn: 'migrate'; stateFolder: string } | { inturn: 'serve' }

export type Report =
  | { inturn: 'files'; files: FileVersion[] }
  /** `env` includes what the app module has set, for example from an env file. */
  | { inturn: 'loaded'; env: NodeJS.ProcessEnv; hasDatabase: boolean; hasRedis: boolean }
  | { inturn: 'migrated'; applied: string[]; warnings: string[] }
  | { inturn: 'failed'; message: string }

function send(report: Report): Promise<unknown> {
  return new Promise((sent) => process.send?.(report, sent))
}

function reportFiles(paths: string[]): void {
  void send({ inturn: 'files', files: paths.map((path) => [path, versionOf(path)]) })
}

async function load(modulePath: string | undefined): Promise<AppModule> {
  reportFiles([resolve('tsconfig.json')])
  const flush = trackImports((files) => void send({ inturn: 'files', files }))
  const module = await loadAppModule(modulePath).finally(flush)
  for (const paths of migrationFiles(module.app)) reportFiles(paths)
  const { database, redis } = module.connections
  await send({ inturn: 'loaded', env: process.env, hasDatabase: !!database, hasRedis: !!redis })
  return module
}

async function migrate(module: AppModule, stateFolder: string): Promise<void> {
  const settings = readSettings()
  // A wrong Redis password stops the start before the database is changed.
  await chooseRedis(module, settings)
  const database = chooseDatabase(module, settings)
  const result = await migrateWithEdits(module.app, database, stateFolder)
  await resetStaticSchedules(module.app, database)
  await send({ inturn: 'migrated', ...result })
}

/** Workers would take an edit that was undone for a rollback, and wait for the newer code to stop. */
async function resetStaticSchedules(app: App, database: DatabaseSource): Promise<void> {
  const declared = await staticSchedulesOf(app)
  if (declared.length === 0) return
  const pool = openAppPool(database, 1)
  await resetDeclarations(pool, declared).finally(() => closePool(pool))
}

async function importService(
  kind: ChildKind,
): Promise<((path: string) => Promise<void>) | undefined> {
  if (kind === 'api') return (await import('@inturn/api/main')).runApi
  if (kind === 'worker') return (await import('@inturn/worker/main')).runWorker
  return undefined
}

async function main(kind: ChildKind, modulePath: string | undefined): Promise<void> {
  // A service drains when its parent ends. Before it serves, there is nothing to drain.
  const exit = (): never => process.exit()
  if (!process.connected) exit()
  process.once('disconnect', exit)
  const commands = on(process, 'message') as AsyncIterable<[Command]>
  const serve = await importService(kind)
  const module = await load(modulePath)
  for await (const [command] of commands) {
    if (command.inturn === 'serve') break
    await migrate(module, command.stateFolder)
  }
  process.off('disconnect', exit)
  await serve?.(module.path)
}

await runToExit(() =>
  main(process.argv[2] as ChildKind, process.argv[3]).catch(async (error: unknown) => {
    // The parent prints the error, so that it appears once and not for each process.
    await send({ inturn: 'failed', message: oneLine(error) })
    process.exitCode = 1
  }),
)
