import { type Command, InvalidArgumentError, Option } from 'commander'
import { exitCodes } from './exit-codes.ts'
import type { Action } from './session.ts'

const help = `
This command uses the app module's connections, DATABASE_URL and REDIS_URL, or else the stores
of an \`inturn dev\` that runs in this folder.

Exit codes: 0 done, 1 could not run, 2 wrong usage, 3 refused, 4 jobs cannot run (status).`

/** Declares the operator's commands. A command's code is loaded only when that command runs. */
export function addOperatorCommands(inturn: Command): void {
  const status = () => import('./status.ts')
  const jobs = () => import('./jobs.ts')
  const changes = () => import('./job-changes.ts')
  const keys = () => import('./keys.ts')

  add(inturn, 'status', 'show the stores, workers, backlog and latest failures', async () => {
    return (await status()).showStatus
  })

  const ofJobs = group(inturn, 'jobs', 'list, show, retry, cancel and run jobs')
  paged(add(ofJobs, 'list', 'list jobs, newest first', async () => (await jobs()).listJobs))
    .option(
      '--status <status>',
      'pending, committed, rejected, failed, cancelled or expired',
      singleValue,
    )
    .option('--mutation <name>', 'only jobs of this mutation', singleValue)
    .option('--key <key>', 'only jobs with this key', singleValue)
    .option('--key-prefix <text>', 'only jobs with a key that starts with this', singleValue)
    .option('--caller <id>', 'only jobs of this caller', singleValue)
    .option('--id <start>', 'only jobs whose ids start with this', singleValue)
    .option('--idempotency-key <key>', 'the job for which --caller sent this key', singleValue)
    .option('--error-group <id>', 'only the failed jobs of this group', singleValue)
    .option('--failure-state <state>', 'open, dismissed or retried', singleValue)
  add(ofJobs, 'show <id>', 'show the details of one job', async () => (await jobs()).showJob)
  add(ofJobs, 'retry [ids...]', 'submit failed jobs again', async () => (await changes()).retryJobs)
    .option('--mutation <name>', 'all failed jobs of this mutation, oldest first', singleValue)
    .option('--key <key>', 'all failed jobs with this key, oldest first', singleValue)
    .option('--all', 'all failed jobs, oldest first')
    .addOption(new Option('--status <status>', 'the same as --all').choices(['failed']))
  add(ofJobs, 'cancel <ids...>', 'cancel pending jobs', async () => (await changes()).cancelJobs)
  add(ofJobs, 'run <ids...>', "end jobs' delays or backoffs", async () => (await changes()).runJobs)

  const ofKeys = group(inturn, 'keys', 'list, show, pause and resume keys')
  paged(
    add(
      ofKeys,
      'list',
      'list the keys that have jobs in line',
      async () => (await keys()).listKeys,
    ),
  ).option('--by <order>', 'longest or oldest line first, or the paused keys (default: longest)')
  add(
    ofKeys,
    'show <key>',
    'show the state of a key, and why it is waiting',
    async () => (await keys()).showKey,
  )
  add(ofKeys, 'pause <key>', 'stop starting the jobs of a key', async () => (await keys()).pauseKey)
  add(ofKeys, 'resume <key>', 'resume a paused key', async () => (await keys()).resumeKey)

  addMutationCommands(inturn)
  addBulkCommands(inturn)
  addScheduleCommands(inturn)

  paged(
    add(inturn, 'actions', 'list what operators have done, newest first', async () => {
      return (await import('./actions.ts')).listActions
    }),
  )
    .option('--name <action>', 'only this action, such as key.pause', singleValue)
    .option('--target <text>', 'only actions on this job id, key or name', singleValue)

  add(inturn, 'forget', "erase the data of a caller's or a key's ended jobs", async () => {
    return (await import('./forget.ts')).forgetData
  })
    .option('--caller <id>', 'the caller id that authenticate returned', singleValue)
    .option('--key <key>', 'every job that has this key, and all its events', singleValue)
}

function addMutationCommands(inturn: Command): void {
  const parent = group(inturn, 'mutations', 'list, pause and resume mutations')
  const command = (usage: string, summary: string, name: keyof typeof import('./mutations.ts')) =>
    add(parent, usage, summary, async () => (await import('./mutations.ts'))[name])

  command('list', 'list mutations, with their jobs by status', 'listMutations')
  command('pause <name>', 'stop starting the jobs of a mutation', 'pauseMutation')
  command('resume <name>', 'resume a paused mutation', 'resumeMutation')
}

function addBulkCommands(inturn: Command): void {
  const parent = group(inturn, 'bulk', 'retry or cancel all jobs that match a filter')
  const bulk = () => import('./bulk.ts')
  const filtered = (command: Command): Command =>
    command
      .option('--mutation <name>', 'only jobs of this mutation', singleValue)
      .option('--key <key>', 'only jobs with this key', singleValue)
      .option('--key-prefix <text>', 'only jobs with a key that starts with this', singleValue)
      .option('--caller <id>', 'only jobs of this caller', singleValue)
      .option('--all', 'use no filter')
      .option('--yes', 'start the run after the count, and wait for its end')

  filtered(
    add(parent, 'retry', 'count failed jobs to retry', async () => (await bulk()).countRetries),
  )
    .option('--error-group <id>', 'only jobs in this group of failures', singleValue)
    .option('--failure-state <state>', 'open (the default) or dismissed', singleValue)
  filtered(
    add(parent, 'cancel', 'count pending jobs to cancel', async () => (await bulk()).countCancels),
  )
  add(
    parent,
    'start <id>',
    'act on the counted jobs, and wait for the end',
    async () => (await bulk()).startRun,
  )
  add(parent, 'show <id>', 'show the progress of a run', async () => (await bulk()).showRun)
  add(parent, 'stop <id>', 'stop a run for good', async () => (await bulk()).stopRun)
}

function addScheduleCommands(inturn: Command): void {
  const parent = group(inturn, 'schedules', 'list, show, pause, resume, run and remove schedules')
  const command = (usage: string, summary: string, name: keyof typeof import('./schedules.ts')) =>
    add(parent, usage, summary, async () => (await import('./schedules.ts'))[name])

  paged(command('list', 'list schedules by id', 'listSchedules'))
    .option('--prefix <text>', 'only schedules whose ids start with this', singleValue)
    .option('--status <status>', 'paused or stuck', singleValue)
  command('show <id>', 'show a schedule and its last tick', 'showSchedule')
  command('pause <id>', 'stop the ticks of a schedule', 'pauseSchedule')
  command('resume <id>', 'resume a paused schedule', 'resumeSchedule').option(
    '--skip-missed',
    'never run the ticks that are overdue',
  )
  command('run <id>', 'run one extra tick now, or after a pending one', 'runSchedule')
  command('remove <id>', 'remove a schedule that is not static', 'removeSchedule')
}

/** Adds a command that exits with the code for wrong usage. Its subcommands inherit that. */
function group(parent: Command, name: string, summary: string): Command {
  return parent
    .command(name)
    .description(summary)
    .exitOverride(({ exitCode }) => process.exit(exitCode && exitCodes.usage))
}

function add(
  parent: Command,
  usage: string,
  summary: string,
  load: () => Promise<Action>,
): Command {
  const command = group(parent, usage, summary)
  return command
    .option('--json', 'print one JSON value')
    .option('--app <module>', 'the app module (default: app.ts, if there is one)')
    .option('--no-app', 'load no app module')
    .addHelpText('after', help)
    .action(async () => {
      const [{ runAction }, action] = await Promise.all([import('./session.ts'), load()])
      await runAction(action, command.args, command.opts())
    })
}

function paged(command: Command): Command {
  return command
    .option('--limit <count>', 'at most this many, up to 1000 (default: 50)')
    .option('--cursor <next>', 'continue where an earlier page ended')
}

/**
 * Refuses a repeated option. By default the last value wins, so `forget` would silently skip the
 * others.
 */
function singleValue(value: string, earlier: string | undefined): string {
  if (earlier === undefined) return value
  throw new InvalidArgumentError('It was given more than once.')
}
