import { createRequire } from 'node:module'
import { printable } from '@inturn/common'
import { Command } from 'commander'
import { addOperatorCommands } from './operator/commands.ts'

const settingsHelp = `
Settings, from the environment:
  DATABASE_URL, REDIS_URL  the URLs of Postgres and Redis; required, except by dev
  HOST, PORT               where to listen (127.0.0.1, 3000)
  INTURN_WORKER_PORT       the port of a worker's /healthz, /readyz and /metrics (off)
  INTURN_ADMIN_TOKEN       the token for /admin and the API's /metrics (off; dev makes one)
  INTURN_ADMIN_READ_TOKEN  a read-only token for the same pages (off)
  INTURN_BASE_PATH         the prefix that a proxy strips, such as /orders (none)
  INTURN_DOCS              set to off to disable /docs and /openapi.json (on)
  INTURN_MAX_CONNECTIONS   most streams, WebSockets and long polls open on one API (10000)
  INTURN_KEEP_ALIVE_MS     how long the API keeps an idle connection (920000)
  INTURN_ALLOWED_ORIGINS   other origins whose pages may call the API (none)
  INTURN_LEASE_MS          how long an unresponsive worker keeps its keys (10000)
  INTURN_CONCURRENCY       how many keys a worker works on at once (16)
  INTURN_DRAIN_MS          how long running work may take after SIGTERM (25000)
  INTURN_MAX_BACKLOG       pending jobs that a key may have (100000)
  INTURN_RETENTION_MS      how long ended jobs and events are kept (7 days)
  INTURN_NAMESPACE         prefix of Redis keys (inturn)
  INTURN_LOG_LEVEL         trace, debug, info, warn, error or fatal (info; warn in dev)`

/** Runs the `inturn` command, and ends the process. */
export async function runCli(args: string[]): Promise<void> {
  const { version, description } = createRequire(import.meta.url)('inturn/package.json')
  const inturn = new Command('inturn')
    .description(description)
    .version(version)
    .configureOutput({ outputError: (text, write) => write(printableUsageError(text)) })
    .addHelpText('after', settingsHelp)
  const command = (name: string, summary: string) =>
    inturn
      .command(name)
      .description(summary)
      .argument('[app-module]', 'the file whose default export is the app (default: app.ts)')
      .addHelpText('after', settingsHelp)

  // Each command is imported on demand, so that help is quick and a worker does not load the HTTP
  // stack.
  inturn
    .command('init')
    .description('write a small app, its migration and a test; overwrites nothing')
    .argument('[folder]', 'the folder to write to (default: the current one)')
    .action((folder) => run(async () => (await import('@inturn/local')).runInit(folder)))
  command('dev', 'start private stores unless URLs are set, migrate, run the API and two workers')
    .option('--hint <text>', 'a command to suggest once it runs; {url} stands for the API')
    .action((path, options) =>
      run(async () => (await import('@inturn/local')).runDev(path, options)),
    )
  command('api', 'accept jobs over HTTP').action((path) =>
    run(async () => (await import('@inturn/api/main')).runApi(path)),
  )
  command('worker', 'run jobs').action((path) =>
    run(async () => (await import('@inturn/worker/main')).runWorker(path)),
  )
  command('migrate', "bring inturn's tables and the app's up to date").action((path) =>
    run(() => runMigrate(path)),
  )
  addOperatorCommands(inturn)

  await inturn.parseAsync(args, { from: 'user' })
}

/**
 * Escapes control characters in a usage error, in which commander quotes the user's argument
 * unchanged. The line breaks that commander itself adds at the end are kept.
 */
function printableUsageError(text: string): string {
  const [ending = ''] = /(\n\(Did you mean [\w ,-]+\?\))?\n$/.exec(text) ?? []
  return printable(text.slice(0, text.length - ending.length)) + ending
}

async function run(command: () => Promise<void>): Promise<void> {
  await (await import('@inturn/core')).runToExit(command)
}

async function runMigrate(modulePath: string | undefined): Promise<void> {
  const { chooseDatabase, loadAppModule, migrate, readSettings } = await import('@inturn/core')
  const module = await loadAppModule(modulePath)
  const database = chooseDatabase(module, readSettings())
  const { applied } = await migrate({ app: module.app, database })
  for (const name of applied) console.log(`Applied ${printable(name)}`)
  console.log('The database is up to date.')
}
