import { createRequire } from 'node:module'
import { Command } from 'commander'
import { chooseDatabase, loadAppModule, migrate, readSettings, runToExit } from '#core'

const settingsHelp = `
Settings, from the environment:
  DATABASE_URL, REDIS_URL  the stores; required, except by dev
  HOST, PORT               where to listen (127.0.0.1, 3000)
  INTURN_WORKER_PORT       serves a worker's /healthz and /readyz (off)
  INTURN_ADMIN_TOKEN       opens /admin (off; dev makes one)
  INTURN_ALLOWED_ORIGINS   other origins whose pages may call the API (none)
  INTURN_LEASE_MS          how long a silent worker keeps its keys (10000)
  INTURN_CONCURRENCY       slots of a worker (16)
  INTURN_DRAIN_MS          time to finish after SIGTERM (25000)
  INTURN_NAMESPACE         prefix of Redis keys (inturn)
  INTURN_LOG_LEVEL         trace, debug, info, warn, error or fatal (info; warn in dev)`

/** Runs the `inturn` command, and ends the process. */
export function runCli(args: string[]): Promise<never> {
  const { version, description } = createRequire(import.meta.url)('inturn/package.json')
  const inturn = new Command('inturn')
    .description(description)
    .version(version)
    .addHelpText('afterAll', settingsHelp)
  const command = (name: string, summary: string) =>
    inturn
      .command(name)
      .description(summary)
      .argument('[app-module]', 'the file whose default export is the app (default: app.ts)')

  // Each service is imported on demand, so that a worker does not load the HTTP stack.
  command('dev', 'start private stores unless URLs are set, migrate, run the API and two workers')
    .option('--hint <text>', 'a command to suggest once it runs; {url} stands for the API')
    .action(async (path, options) => (await import('#local')).runDev(path, options))
  command('api', 'accept jobs over HTTP').action(async (path) =>
    (await import('#api/main')).runApi(path),
  )
  command('worker', 'apply jobs').action(async (path) =>
    (await import('#worker/main')).runWorker(path),
  )
  command('migrate', "bring inturn's tables and the app's up to date").action(runMigrate)

  return runToExit(async () => void (await inturn.parseAsync(args, { from: 'user' })))
}

async function runMigrate(modulePath: string | undefined): Promise<void> {
  const module = await loadAppModule(modulePath)
  const database = chooseDatabase(module, readSettings())
  const { applied } = await migrate({ app: module.app, database })
  for (const name of applied) console.log(`Applied ${name}`)
  console.log('The database is up to date.')
}
